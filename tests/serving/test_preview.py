"""The preview page, the routes that it looks things up by, and who may open it."""

import polars as pl
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

import spectrarec as sr
from spectrarec.serving.app import create_app
from tests.serving.test_server import running
from tests.support import boutique, log_of

HOSTILE = "<img src=x onerror=alert(1)>"
ODD_ID = f"a/b?#{HOSTILE}"


@pytest.fixture(scope="module")
def model():
    log, items = boutique()
    odd = pl.col("item_id").replace("tea-1", ODD_ID)
    title = (
        pl.when(pl.col("item_id") == "tea-1").then(pl.lit(f"Café tea {HOSTILE}")).otherwise("title")
    )
    events = log.to_frame().with_columns(odd, pl.col("user_id").replace("u8", ODD_ID))
    return sr.create("itemknn").fit(events, items=items.with_columns(odd, title=title))


def test_items_are_found_by_words_and_ids_and_users_by_their_id(model, tmp_path):
    model.save(tmp_path)
    client = TestClient(create_app(tmp_path))

    def found(query):
        return client.get("/v1/items", params={"q": query, "k": 2}).json()

    assert [item["item_id"] for item in found("TEA cafe")["items"]] == [ODD_ID]
    assert found("tea-2")["items"][0]["item_id"] == "tea-2"
    assert (found("tea-13")["items"][0]["in_stock"], found("jam")["total"]) == (False, 31)
    assert found(".*") == {"items": [], "total": 0}
    history = client.get("/v1/users/u1/history?k=3").json()
    own = model.events.to_frame().filter(user_id="u1")
    assert [event["item_id"] for event in history["events"]] == [*own["item_id"][::-1][:3]]
    assert history["total"] == len(own)
    assert client.get("/v1/users/nobody/history").status_code == 404


@pytest.mark.parametrize(
    ("address", "host", "settings", "status"),
    [
        ("127.0.0.1", "localhost:8000", {}, 200),
        ("127.0.0.1", "[::1]:8000", {}, 200),
        ("127.0.0.1", "shop.example", {}, 403),
        ("127.0.0.1", "localhost.shop.example:8000", {}, 403),
        ("127.0.0.1", "shop.example", {"any_host": True}, 200),
        ("127.0.0.1", "shop.example", {"api_key": "k"}, 200),
        ("192.0.2.1", "shop.example", {}, 200),
    ],
)
def test_on_loopback_with_no_key_a_foreign_host_is_refused(
    tmp_path, address, host, settings, status
):
    sr.create("popular").fit(log_of("u a buy")).save(tmp_path)
    client = TestClient(create_app(tmp_path, **settings), base_url=f"http://{address}:8000")
    headers = {"Host": host, "X-API-Key": "k"}
    for path in ("/", "/v1/users/u/history"):
        assert client.get(path, headers=headers).status_code == status


def test_the_page_is_open_and_its_data_is_behind_the_key(model, tmp_path):
    model.save(tmp_path)
    client = TestClient(create_app(tmp_path, api_key="k"))
    paths = ("/", "/preview/page.js", "/v1/items", "/v1/users/u1/history")
    assert [client.get(path).status_code for path in paths] == [200, 200, 401, 401]


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 360])
def test_a_visit_by_keyboard(model, tmp_path, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    keys = page.keyboard
    with running(model, tmp_path, key="k") as (_, client):
        page.goto(str(client.base_url))
        expect(page.locator("#key")).to_be_focused()
        keys.type("k\n")
        expect(page.locator("#guest-list li")).to_have_count(10)
        page.get_by_label("Search the catalogue").type("no such thing")
        expect(page.locator("#results")).to_have_text("No product matches.")
        page.get_by_label("Search the catalogue").fill("cafe")
        expect(page.locator("#results li")).to_have_count(1)
        keys.press("Tab")
        keys.press("Enter")
        expect(page.locator("#product-title")).to_have_text(f"Café tea {HOSTILE}")
        for box in ("similar", "together", "guest-list"):
            expect(page.locator(f"#{box} li").first).to_contain_text("tea ")
        keys.press("Tab")
        keys.press("Space")
        expect(page.locator("#visit")).to_have_text("1 view, 1 in the cart")

        page.locator("summary").press("Enter")
        for text in ("price<5", "category=1", "\n"):
            keys.press("Tab")
            keys.type(text)
        expect(page.locator("#similar li", has_text="tea ")).to_have_count(1)
        expect(page.locator("#guest-list li span", has_text="tea ")).to_have_count(1)
        assert all(float(text) < 5 for text in page.locator("#guest-list .price").all_inner_texts())
        assert page.evaluate("document.documentElement.scrollWidth") <= width

        page.get_by_role("button", name="Look up a user").press("Enter")
        keys.type(f"{ODD_ID}\n")
        expect(page.locator("#history li")).to_have_count(15)
        expect(page.locator("#user-list li").first).to_contain_text("bought")
        assert page.locator("img").count() == 0


@pytest.mark.slow
def test_errors_are_shown_where_they_arise(model, tmp_path, page):
    with running(model, tmp_path, key="k") as (_, client):
        page.goto(str(client.base_url))
        page.locator("#key").type("wrong\n")
        expect(page.locator("#fault")).to_have_text("That key is not right.")
        page.locator("#key").fill("k")
        page.keyboard.press("Enter")
        page.locator("summary").click()
        page.locator("#where").fill("colour=red")
        page.get_by_role("button", name="Apply").click()
        expect(page.locator("#guest-list [role=alert]")).to_contain_text("no column 'colour'")
        page.get_by_role("button", name="Look up a user").click()
        page.keyboard.type("nobody\n")
        expect(page.locator("#history")).to_contain_text("no events of the user 'nobody'")
    page.keyboard.press("Enter")
    expect(page.locator("#history")).to_contain_text("does not answer")
    # The browser itself logs each failed request.
    page.faults[:] = [fault for fault in page.faults if "Failed to load resource" not in fault]


@pytest.mark.slow
def test_long_ids_work_without_a_catalogue(tmp_path, page):
    ids = [2**60 + 1, 2**60 + 2]
    model = sr.create("itemknn").fit({"user_id": [1, 1], "item_id": ids})
    with running(model, tmp_path) as (_, client):
        page.goto(str(client.base_url))
        page.locator("#results button").first.click()
        expect(page.locator("#similar li")).to_have_text(str(ids[1]))
        expect(page.locator("#rules")).to_be_hidden()
