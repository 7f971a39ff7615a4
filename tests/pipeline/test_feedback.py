"""Negative feedback, impressions, and behaviours that a model has never seen."""

import numpy as np
import polars as pl
import pytest

import spectrarec as sr
from spectrarec.data.behaviors import kind_of
from spectrarec.models.registry import MODELS
from spectrarec.serving.answers import answer_all
from spectrarec.serving.schemas import RecommendBody
from tests.support import TRAINED, listed, log_of, quick, rows_of

every_model = pytest.mark.parametrize("name", MODELS)
NEGATIVES = ("refund", "remove_from_cart", "not_interested")


def did(*events):
    return [{"item_id": item, "behavior": behavior} for item, behavior in map(str.split, events)]


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("removal", "remove_from_cart removefromcart cart_delete unfavorite remove-from-wishlist"),
        ("dislike", "not_interested thumbs_down hide downvote"),
        ("refund", "item_returned order_cancelled refund_requested"),
        ("impression", "view_item_list impression product_list_viewed view_promotion"),
        ("cart", "add-to-cart"),
        (None, "select_item begin_checkout checkout_cancelled returning_visit share"),
    ],
)
def test_names(kind, names):
    assert {kind_of(name) for name in names.split()} == {kind}


def test_what_a_model_learns_from():
    log = log_of(
        *("u a view 1", "u a cart 2", "u a remove_from_cart 3"),
        *("u b cart 1", "u b remove_from_cart 2", "u b cart 3"),
        *("u c dislike 1", "u c view 2"),
        *("u d dislike 1", "u d buy 2"),
        *("u e cart 1", "u e remove_from_cart 2", "u e buy 2"),
        *("u f impression 1", "v c view 1"),
    )
    learned = [f"{user} {item} {behavior}" for user, item, behavior, _ in rows_of(log.net)]
    assert learned == ["u b cart", "u b cart", "u d buy", "u e buy", "u e cart", "v c view"]
    model = sr.create("recent").fit(log)
    assert len(model.events) == len(log)
    assert listed(model.recommend("u")) == ["b", "f", "a"]
    assert listed(model.recommend("u", exclude_seen="all")) == ["f"]
    assert "d" in listed(model.recommend("u", exclude_seen="dislike"))


@every_model
def test_rejected_items_come_last_on_a_tiny_log(name):
    rows = [
        f"u{user} i{(user + step) % 12} {behavior} {step}"
        for user in range(30)
        for step, behavior in enumerate(("view", "view", "buy"))
    ]
    rows += ["ann i0 view 3", *(f"ann i{4 + 2 * n} {b} 4" for n, b in enumerate(NEGATIVES))]
    model = quick(name, **({"epochs": 1} if name in TRAINED else {})).fit(log_of(*rows))
    assert listed(model.recommend("ann", 12))[-1] == "i6"
    assert not {"i4", "i8"} & {*listed(model.recommend("ann", 12))}
    assert set(listed(model.recommend("ann", 12, exclude_seen="none"))[-3:]) == {"i4", "i6", "i8"}


@every_model
@pytest.mark.parametrize("behavior", ["dislike", "remove_from_cart"])
def test_a_rejected_items_neighbours_fall(trained, name, behavior):
    """The shop's log has neither behaviour."""
    model = trained(name)
    item = model.log.items.text[model.log.recent_best_sellers[0]]
    nearest = model.log.items.text[model.neighbors.take(model.log.items.find([item])).item[0]]

    def rank(*events):
        lists = listed(model.recommend("guest", 1000, events=did(*events)))
        assert item not in lists[:-1] or len(events) < 2
        return lists.index(nearest)

    assert rank(f"{item} view", f"{item} {behavior}") >= len(model.log.items) - 2
    assert rank(f"{item} {behavior}") > rank(f"{item} view")


def test_an_item_nearer_to_a_liked_one_is_spared():
    rows = [f"p{n} {item} buy" for n in range(5) for item in ("pot", "lid")]
    rows += ["q lid buy", "q pan buy", "r pan buy", "r oil buy", "s far buy"]
    model = sr.create("popular").fit(log_of(*rows))
    assert listed(model.recommend("g", events=did("pan dislike"))) == ["pot", "far", "lid", "oil"]
    spared = model.recommend("g", events=did("pot view", "pan dislike"))
    assert listed(spared) == ["lid", "pot", "far", "oil"]


@pytest.mark.parametrize("name", ["itemknn", "recent", "svd", "nextitem", "trending"])
def test_impressions_change_no_list(shop, name):
    frame, rng = shop.to_frame(), np.random.default_rng(0)
    shown = pl.concat([frame.filter(behavior="view")] * 12)
    shown = shown.with_columns(
        item_id=shop.items.take(rng.integers(len(shop.items), size=len(shown))),
        behavior=pl.lit("view_item_list"),
    )
    plain, noisy = (quick(name).fit(each) for each in (frame, pl.concat([frame, shown])))
    assert noisy.recommend(explain=True).equals(plain.recommend(explain=True))


def test_impressions_cost_the_default_model_nothing(trained, split):
    frame = split.before_test.to_frame()
    shown = frame.with_columns(pl.col("item_id").shuffle(0), behavior=pl.lit("view_item_list"))
    model = quick("hybrid").fit(pl.concat([frame, shown]))
    assert rows_of(model.log) == rows_of(split.before_test)
    ours, clean = (each.validation["ndcg@10"] for each in (model, trained("hybrid")))
    assert ours["recent"] == clean["recent"]
    assert ours["hybrid"] == pytest.approx(clean["hybrid"], abs=0.02)


def test_the_service_reports_a_behaviour_that_it_cannot_read(trained):
    events = did("tea-1 hover", "tea-2 view_item_list", "tea-3 add_to_cart")
    odd, plain = answer_all(
        trained("hybrid"), [RecommendBody(events=events), RecommendBody(events=did("tea-3 cart"))]
    )
    assert odd == plain | {"skipped_behaviors": ["hover"]}
