"""New products, `similar`, `together`, `rerank` and `audience`."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import spectrarec as sr
from spectrarec.data.histories import DAY
from spectrarec.data.splits import cut_at
from spectrarec.errors import DataWarning, InputError
from spectrarec.models.together.baskets import baskets_of, checkout_pause, has_orders
from spectrarec.pipeline.lists import ItemLists
from tests.support import boutique, context_of, listed, log_of, on_days, quick, untimed

NEW = [f"{shelf}-new" for shelf in ("tea", "coffee", "soap", "socks")]


def substitutes(model, item, k=10):
    return model.similar(item, k)["similar_item_id"].to_list()


def test_a_product_without_events_goes_to_those_who_buy_its_like(stocked):
    lists = stocked.recommend(["u8", "u1", "u2", "u11"], 1, allow=NEW, explain=True)
    assert listed(lists) == NEW
    assert lists["reason"][0].startswith("new")
    # No launch in this shop teaches how high it belongs, so one user's rank varies with the seed.
    tea, coffee = ([f"u{user}" for user in range(shelf, 500, 8)] for shelf in (0, 1))
    assert listed(stocked.recommend(tea, 45)).count("tea-new") > 0.75 * len(tea)
    assert listed(stocked.recommend(coffee, 45)).count("tea-new") < 0.25 * len(coffee)
    viewed = [{"item_id": "soap-new", "behavior": "buy"}]
    assert listed(stocked.recommend("guest", 1, events=viewed))[0].startswith("soap")
    assert all(item.startswith("tea") for item in substitutes(stocked, "tea-new"))


@pytest.mark.parametrize(
    "titles",
    [
        ("Green tea", "Organic green tea", "Wool socks", "Wool hat", "<b>GREEN</b> tea bags"),
        ("静岡の緑茶", "有機緑茶ティーバッグ", "羊毛の靴下", "羊毛帽子", "特選緑茶"),
        ("Чай зелёный", "Чай чёрный", "Носки шерсть", "Шапка шерсть", "ЧАЙ"),
        ("ชาเขียวญี่ปุ่น", "ชาเขียวร้อน", "ถุงเท้าขนสัตว์", "หมวกขนสัตว์", "ผงชาเขียว"),
        ("हरी चाय", "काली चाय", "ऊनी मोज़े", "ऊनी टोपी", "चाय"),
    ],
)
def test_titles_in_any_script_work_in_a_shop_too_small_for_a_ranker(titles):
    log = log_of("u a buy", "v b buy", "w c buy", "x c buy", "y d buy", "z d buy")
    model = sr.Hybrid().fit(log, items={"id": [*"abcd", "new"], "title": titles})
    assert sorted(substitutes(model, "new", 2)) == ["a", "b"]
    assert sorted(listed(model.recommend("u", 2))) == ["b", "new"]
    assert listed(model.recommend("w", 1)) == ["d"]
    reason = model.recommend("u", allow="new", explain=True)["reason"][0]
    assert reason in (f"new, and similar to {titles[0]}", "new")


def test_a_best_seller_is_not_similar_to_everything():
    rng = np.random.default_rng(0)
    rows = [f"u{u} shelf{u % 10}-{n} buy" for u in range(400) for n in rng.choice(12, 3, False)]
    rows += [f"u{u} bananas buy" for u in range(400) if rng.random() < 0.9]
    model = sr.create("popular").fit(log_of(*rows))
    assert {item[:6] for item in substitutes(model, "shelf3-0", 8)} == {"shelf3"}


def test_baskets_are_orders_then_moments_then_users():
    def baskets(log):
        lists = baskets_of(log, checkout_pause(log) if has_orders(log) else None).items
        names = np.split(np.array(log.items.text)[lists.item], lists.offsets[1:-1])
        return sorted("".join(sorted(each)) for each in names)

    lines = {"user_id": [*"uuuuv"], "item_id": [*"abcde"], "timestamp": [0, 2, 9e5, 9e5, 9e5]}
    lines["timestamp"] = [1_700_000_000 + int(time) for time in lines["timestamp"]]
    assert baskets(sr.read_events(lines | {"order_id": [1, 2, 2, 3, 4]})) == ["a", "bc", "d", "e"]
    assert baskets(sr.read_events(lines)) == ["ab", "cd", "e"]
    assert baskets(on_days([("u", "a", 0), ("u", "b", 9), ("v", "c", 9)])) == ["ab", "c"]


@pytest.mark.parametrize("name", ["hybrid", "popular"])
def test_a_cart_is_completed_from_orders(stocked, name):
    model = stocked if name == "hybrid" else sr.create(name).fit(stocked.log)
    assert (model.cart_model.ranker is not None) == (name == "hybrid")
    for number in range(7):
        lists = model.together([f"lamp-{number}"], 300, explain=True)
        assert listed(lists)[0] == f"bulb-{number}"
        assert lists["reason"][0].startswith("bought together with lamp no")
        assert not {f"lamp-{number}", "tea-13"} & {*listed(lists)}


def test_no_best_seller_comes_first_for_most_carts():
    """A bag is in two orders in five, and each item's partner in a few less."""
    rng, rows = np.random.default_rng(0), []
    for order in range(18_000):
        item = rng.integers(20)
        items = [f"a{item}", *[f"b{item}"] * (rng.random() < 0.3), *["bag"] * (rng.random() < 0.4)]
        rows += [(f"u{order % 300}", each, order / 120) for each in items]

    model = quick("hybrid", epochs=10).fit(on_days(rows), horizon="14d")

    def share_of_the_bag():
        carts = {"cart_id": [*range(40)], "item_id": [f"{x}{n}" for x in "ab" for n in range(20)]}
        return listed(model.together(carts=carts, k=1)).count("bag") / 40

    held_back = share_of_the_bag()
    model.cart_model.penalties[:] = 0
    assert held_back < 1 / 3 < share_of_the_bag()


def test_a_named_user_makes_the_cart_personal(stocked):
    for user, shelf in (("u8", "tea"), ("u2", "soap")):
        items = listed(stocked.together(["lamp-1", "bulb-1"], 5, user=user))
        assert all(item.startswith(shelf) for item in items)


def test_a_table_of_carts_gives_what_each_cart_gives_alone(stocked):
    carts = {
        "cart_id": [9, 2, 9, 5],
        "item_id": ["lamp-1", "tea-2", "jam-3", "nothing"],
        "user_id": [None, "u8", None, None],
    }
    with pytest.warns(DataWarning, match="'nothing'"):
        lists = stocked.together(carts=carts, k=4)
    assert lists.columns == ["cart_id", "item_id", "score", "rank"]
    assert [*lists["cart_id"]] == [9] * 4 + [2] * 4 + [5] * 4
    alone = [stocked.together(["jam-3", "lamp-1"], 4), stocked.together("tea-2", 4, user="u8")]
    assert_frame_equal(lists.drop("cart_id"), pl.concat([*alone, stocked.together([], 4)]))
    assert listed(stocked.together([], 4)) == listed(stocked.recommend("stranger", 4))


@pytest.mark.parametrize("name", ["hybrid", "itemknn", "popular", "spectramb", "sasrec"])
def test_rerank_gives_every_item_back_once(trained, name):
    model = trained(name)
    items, user = model.log.items.text[::-1], model.log.users.text[0]
    disliked = [{"item_id": items[0], "behavior": "dislike"}]
    for who in (user, "stranger", None):
        lists = model.rerank(who, ["?", *items, items[5]], events=disliked)
        assert sorted(listed(lists)) == sorted(["?", *items])
        assert listed(lists)[-2:] == [items[0], "?"]
        assert lists["score"].is_sorted(descending=True)
    assert model.rerank(user, []).is_empty()


def test_rerank_is_personal_and_puts_what_is_sold_out_last(stocked):
    lists = stocked.rerank("u8", ["?", "tea-13", "jam-1", "tea-1"], show="category")
    assert lists.select("item_id", "source", "category").rows() == [
        ("tea-1", "model", "tea"),
        ("jam-1", "model", "jam"),
        ("tea-13", "out-of-stock", "tea"),
        ("?", "unknown", None),
    ]
    assert listed(stocked.rerank("u14", ["tea-1", "jam-1", "?"], 1)) == ["jam-1"]
    with pytest.warns(DataWarning, match=r"removed 'jam-1', '\?'"):
        assert listed(stocked.rerank("u8", ["?", "jam-1", "tea-1"], where="category=tea")) == [
            "tea-1"
        ]
    with pytest.raises(TypeError, match="'were'"):
        stocked.rerank("u8", ["tea-1"], were="category=tea")


@pytest.mark.parametrize("name", ["hybrid", "popular"])
def test_chances_come_true_and_compare_across_users(name):
    log, items = boutique()
    cut = cut_at(log, log.newest - 14 * DAY)
    model, later = quick(name).fit(cut.visible, items=items, horizon="14d"), cut.held_out.to_frame()
    assert name != "hybrid" or model.learned_audience
    for wanted in (None, ["tea-1", "jam-2", "soap-3", "pens-4"], [f"tea-{n}" for n in range(8)]):
        table = model.audience(wanted, None)
        buyers = later.filter(pl.col("item_id").is_in(wanted) if wanted else True)["user_id"]
        bought = table["user_id"].is_in(buyers.to_list())
        assert table["chance"].sum() == pytest.approx(bought.sum(), rel=0.25)
        assert bought[:40].mean() > 1.15 * bought.mean()
    table = model.audience("tea-1", 30)
    assert table.columns == ["user_id", "chance", "rank"]
    assert {int(user[1:]) % 8 for user in table["user_id"]} == {0}


def test_a_pairs_features_do_not_depend_on_the_other_items_asked_about(stocked):
    """Training gives the items that were bought as company, and answering does not."""
    audience, context = stocked.audience_model, context_of(stocked.log, ["u8"])
    items = stocked.log.items.find([f"tea-{n}" for n in range(20)] + ["jam-1", "tea-new"])
    alone = [audience.pair_features(context, ItemLists.one(item[None])) for item in items]
    together = audience.pair_features(context, ItemLists.one(items))
    np.testing.assert_allclose(np.concatenate(alone), together, atol=1e-5)


def test_an_audience_that_cannot_be_told_is_refused(stocked, shop):
    with pytest.raises(InputError, match="timestamps"):
        sr.create("popular").fit(untimed(shop)).audience()
    with pytest.raises(InputError, match="too few"):
        sr.create("popular").fit(on_days([("u", "a", 0), ("u", "a", 50)])).audience()
    for items, message in (("nothing", "'nothing'"), ([], "No items")):
        with pytest.raises(InputError, match=message):
            stocked.audience(items)


def test_every_placement_is_the_same_after_loading(stocked, tmp_path):
    stocked.save(tmp_path)
    for ask in (
        lambda m: m.recommend(where="price<9", max_per={"brand": 2}, show="title", explain=True),
        lambda m: m.similar(["tea-new", "jam-1"]),
        lambda m: m.together(["lamp-1", "tea-1"], user="u8", explain=True),
        lambda m: m.rerank("u8", ["jam-1", "tea-new"]),
        lambda m: m.audience(["tea-1"]),
    ):
        assert_frame_equal(ask(sr.load(tmp_path)), ask(stocked))
