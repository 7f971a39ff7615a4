// The preview page. It calls only the public API, and sets a shop's text only as text.

const $ = (id) => document.getElementById(id);
const MOST_EVENTS = 200;
const state = { show: [], where: [], caps: [], events: [], cart: [], product: null, user: null };
const latest = new Map(); // the newest request for each box, so that a slow answer replaces nothing

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

async function call(path, body) {
  const key = sessionStorage.getItem("key");
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { headers, ...(body && { method: "POST", body: JSON.stringify(body) }) })
    .catch(() => Promise.reject(new Error("The service does not answer. Is it still running?")));
  // As a number, a long id would lose digits.
  const exact = (name, value, context) =>
    name.endsWith("item_id") && typeof value === "number" ? (context?.source ?? `${value}`) : value;
  const answer = await response.text().then((text) => JSON.parse(text, exact)).catch(() => ({}));
  if (response.status === 401) askForKey("That key is not right.");
  if (!response.ok) throw new Error(answer.detail ?? `The service answered ${response.status}.`);
  return answer;
}

const nameOf = (item) => `${item.title ?? item.item_id}`;
const priceOf = (item) => (typeof item.price === "number" ? item.price.toFixed(2) : "");
const detailsOf = (item) => [item.category, item.brand].filter((text) => text != null).join(" · ");
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function row(item, note) {
  const name = element("span", "", nameOf(item));
  if (item.in_stock === false) name.append(element("span", "tag", "out of stock"));
  const button = element("button", "", name, element("span", "price", priceOf(item)), element("small", "", note));
  button.onclick = () => open(item);
  const entry = element("li", "", button);
  entry.dataset.id = item.item_id;
  return entry;
}

async function fill(id, load, noteOf, empty) {
  const box = $(id);
  const request = load();
  latest.set(id, request);
  box.ariaBusy = "true";
  let content;
  try {
    const answer = await request;
    const items = answer.items ?? answer.events;
    const before = new Set([...box.querySelectorAll("li")].map((entry) => entry.dataset.id));
    const rows = items.map((item) => row(item, noteOf(item)));
    if (id === "guest-list" && before.size) {
      rows.forEach((entry) => entry.classList.toggle("arrived", !before.has(entry.dataset.id)));
    }
    content = [rows.length ? element("ol", "", ...rows) : element("p", "quiet", empty)];
    if (answer.total > rows.length) {
      content.push(element("p", "quiet", `${rows.length} of ${answer.total.toLocaleString("en")}`));
    }
  } catch (error) {
    content = [Object.assign(element("p", "error", error.message), { role: "alert" })];
  }
  if (latest.get(id) !== request) return;
  box.replaceChildren(...content);
  box.ariaBusy = "false";
}

function list(id, path, fields) {
  const load = async () => {
    const caps = state.caps.map((cap) => cap.match(/^(.+)=\s*(\d+)$/) ?? [cap]);
    const bad = caps.find((parts) => parts.length < 3);
    if (bad) throw new Error(`A cap is written like category=2, not as “${bad[0]}”.`);
    const max_per = Object.fromEntries(caps.map(([, column, most]) => [column.trim(), Number(most)]));
    return call(path, { ...fields, where: state.where, max_per, show: state.show, explain: true });
  };
  const empty = state.where.length ? "No product meets the conditions." : "There is nothing to list.";
  fill(id, load, (item) => item.reason, empty);
}

function search() {
  const query = new URLSearchParams({ q: $("search").value, k: 12 });
  fill("results", () => call(`v1/items?${query}`), detailsOf, "No product matches.");
}

function showGuest() {
  const views = state.events.filter((event) => event.behavior === "view").length;
  $("visit").textContent = state.events.length
    ? `${count(views, "view")}, ${state.cart.length} in the cart`
    : "Nothing is known yet, so these are best-sellers.";
  $("reset").hidden = !state.events.length;
  list("guest-list", "v1/recommend", { events: state.events.slice(-MOST_EVENTS) });
}

function showProduct() {
  const item = state.product;
  if (!item) return;
  $("product").hidden = false;
  $("product-title").textContent = nameOf(item);
  $("product-about").textContent = [detailsOf(item), priceOf(item), `id ${item.item_id}`].filter(Boolean).join(" · ");
  $("add").textContent = state.cart.includes(item.item_id) ? "Remove from cart" : "Add to cart";
  const query = new URLSearchParams([
    ["k", 5],
    ...state.where.map((text) => ["where", text]),
    ...state.caps.map((text) => ["max_per", text]),
    ...state.show.map((text) => ["show", text]),
  ]);
  const similar = () => call(`v1/items/${encodeURIComponent(item.item_id)}/similar?${query}`);
  fill("similar", similar, detailsOf, "Nothing is like it.");
  list("together", "v1/together", { items: [...new Set([...state.cart, item.item_id])], k: 5 });
}

function showUser() {
  if (state.user === null) {
    $("history").replaceChildren(element("p", "quiet", "Type an id from your log, and press Enter."));
    return;
  }
  const when = (event) => [event.behavior, event.timestamp?.slice(0, 10)].filter(Boolean).join(" · ");
  fill("history", () => call(`v1/users/${encodeURIComponent(state.user)}/history?k=15`), when, "");
  list("user-list", "v1/recommend", { user_id: state.user });
}

function record(behavior) {
  state.events.push({ item_id: state.product.item_id, behavior });
  showProduct();
  showGuest();
}

function open(item) {
  state.product = item;
  switchTo("shop");
  record("view");
  $("product-title").focus();
}

function switchTo(view) {
  for (const name of ["shop", "user"]) {
    $(name).hidden = name !== view;
    $(`to-${name}`).ariaPressed = `${name === view}`;
  }
}

function showFault(message) {
  Object.assign($("fault"), { textContent: message, hidden: !message });
}

function askForKey(fault) {
  sessionStorage.removeItem("key");
  showFault(fault);
  [$("key-form").hidden, $("main").hidden] = [false, true];
  $("key").focus();
}

async function start() {
  try {
    if (!sessionStorage.getItem("key") && (await call("openapi.json")).security) return askForKey("");
    const model = await call("v1/model");
    const columns = model.catalogue?.columns ?? {};
    state.show = ["title", "category", "brand", "price"].filter((role) => role in columns);
    const day = (model.updated_at ?? model.trained_at).slice(0, 10);
    $("about").textContent = `${model.model} of ${day} · ${count(model.users, "user")} · ${count(model.items, "item")}`;
    if (model.simulated) $("about").append(element("span", "tag simulated", "Simulated data"));
    [$("key-form").hidden, $("main").hidden, $("rules").hidden] = [true, false, !model.catalogue];
    showFault("");
    [search, showGuest, showUser].forEach((show) => show());
  } catch (error) {
    if ($("key-form").hidden) showFault(error.message);
  }
}

function onSubmit(id, act) {
  $(id).onsubmit = (event) => {
    event.preventDefault();
    act();
  };
}

onSubmit("key-form", () => {
  sessionStorage.setItem("key", $("key").value.trim());
  start();
});
onSubmit("user-form", () => {
  state.user = $("user-id").value.trim() || null;
  showUser();
});
onSubmit("rules-form", () => {
  const lines = (id) => $(id).value.split("\n").map((line) => line.trim()).filter(Boolean);
  [state.where, state.caps] = [lines("where"), lines("caps")];
  const rules = state.where.length + state.caps.length;
  Object.assign($("rules-count"), { textContent: `${rules} in force`, hidden: !rules });
  [showGuest, showProduct, showUser].forEach((show) => show());
});
$("add").onclick = () => {
  const id = state.product.item_id;
  const isIn = state.cart.includes(id);
  state.cart = isIn ? state.cart.filter((other) => other !== id) : [...state.cart, id];
  record(isIn ? "remove_from_cart" : "cart");
};
$("reset").onclick = () => {
  [state.events, state.cart] = [[], []];
  showProduct();
  showGuest();
  $("search").focus();
};
$("to-shop").onclick = () => switchTo("shop");
$("to-user").onclick = () => {
  switchTo("user");
  $("user-id").focus();
};
let typing;
$("search").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(search, 120);
};
start();
