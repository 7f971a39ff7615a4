"""The backtest: what it counts, what it may know, and what its page shows."""

import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import spectrarec as sr
from spectrarec.data.histories import DAY
from spectrarec.data.products.reader import with_items
from spectrarec.errors import InputError
from spectrarec.studies.backtest import run
from spectrarec.studies.backtest.figures import finding
from spectrarec.studies.backtest.periods import lists_of
from tests.support import QUICK, untimed

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def store():
    return sr.demo_shop(250, 100)


def test_the_demo_shop_has_what_real_shops_have(store):
    events, catalogue = store.to_frame(), store.catalogue
    bought, viewed = events.filter(behavior="buy"), events.filter(behavior="view")
    unseen = bought.join(viewed, on=["user_id", "item_id"], how="anti")
    assert 0.2 < len(unseen) / len(bought) < 0.8
    assert store.simulated
    assert store.lists_repeats
    assert store.returned.any()
    assert bought["order_id"].is_duplicated().mean() > 0.5
    assert 0 < (~catalogue.in_stock).mean() < 0.2
    firsts = events.group_by("item_id").agg(pl.col("timestamp").min())["timestamp"]
    assert (firsts > firsts.min() + (firsts.max() - firsts.min()) / 2).sum() > 15
    assert (store.item_events == 0).any()
    assert sr.demo_shop(250, 100).fingerprint == store.fingerprint


def test_events_after_a_cut_cannot_change_its_lists(store, monkeypatch):
    seen, score = [], run.score_period

    def noting(log, start, end, models, k):
        seen.append([lists_of(model, None, k) for model in models.values()])
        return score(log, start, end, models, k)

    monkeypatch.setattr(run, "score_period", noting)
    events = store.to_frame()
    later = pl.col("timestamp").dt.epoch("us") > store.newest - 14 * DAY
    # Other items, users and behaviours, and enough carts to make them the commonest.
    changed = events.filter(later).with_columns(
        pl.col("item_id").reverse(), user_id="a" + pl.col("user_id").reverse()
    )
    carts = [
        changed.with_columns(behavior=pl.lit("cart"), user_id=f"{n}" + pl.col("user_id"))
        for n in range(5)
    ]
    unsold = store.items.text[-1]
    launch = changed.head(1).with_columns(item_id=pl.lit(unsold))
    for frame in (events, pl.concat([events.filter(~later), changed, *carts, launch])):
        log = with_items(sr.read_events(frame), store.catalogue.table)
        sr.backtest(log, horizon="14d", periods=1, options=QUICK["hybrid"] | {"list_size": 32})
    assert log.behaviors != store.behaviors
    for before, after in zip(*seen, strict=True):
        assert_frame_equal(before, after, check_exact=True)


def test_the_figures_of_a_log_worked_by_hand():
    rows = [
        *(("ann", "tea", day, 1, 3.0) for day in (0, 10, 20)),
        ("bob", "jam", 21, 1, 5.0),
        ("ann", "tea", 31, 2, 3.0),  # a repeat, bought twice in the period
        ("ann", "tea", 33, 1, 3.0),
        ("ann", "pot", 33, 1, None),  # a new item, at the catalogue's price
        ("bob", "tea", 35, 1, 4.0),  # a discovery
        ("cy", "oil", 40, 1, 7.0),  # a new user
    ]
    events = pl.DataFrame(rows, ["user_id", "item_id", "day", "quantity", "price"], orient="row")
    events = events.with_columns(timestamp=1_700_000_000 + 86_400 * pl.col("day")).drop("day")
    items = {"item_id": ["pot"], "price": [20]}
    result = sr.backtest(
        events, items=items, horizon="10d", periods=1, k=1, model="popular", exclude_seen="none"
    )
    segments = result.overall["segments"]
    assert {name: each["purchases"] for name, each in segments.items()} == {
        "all": 4,
        "repeats": 1,
        "discoveries": 3,
        "returning_users": 3,
        "new_users": 1,
        "new_items": 2,
    }
    assert segments["all"]["revenue"] == 9 + 20 + 4 + 7
    assert (segments["all"]["hits"]["buy-again"], segments["all"]["revenue_held"]["buy-again"]) == (
        1,
        9,
    )
    assert result.overall["shown"]["buy-again"] == 2 / 3
    assert "too few purchases to compare" in result.finding


def test_a_loss_is_told_as_a_loss(store):
    result = sr.backtest(store, model="popular")
    assert len(result.periods) == 4
    assert result.overall["lift"]["high"] < 1
    assert "less than the best simple rule" in result.finding


@pytest.mark.parametrize(
    ("ratio", "low", "high", "verdict", "words"),
    [
        (1.2, 1.1, 1.3, "better", "20% more than the best"),
        (2.5, 2.0, 3.0, "better", "2.5 times as much as the best"),
        (1.5, 0.95, 2.3, "within noise", "from 0.95 to 2.30 times as much as the best"),
    ],
)
def test_the_headline_fits_the_evidence(ratio, low, high, verdict, words):
    lift = {"ratio": ratio, "low": low, "high": high, "verdict": verdict}
    counts = {"all": {"hits": {"hybrid": 5}, "purchases": 10}}
    found = {"best_rule": "recent", "overall": {"segments": counts, "lift": lift}}
    assert words in finding(found, "hybrid", 10, 14 * 86_400_000_000)


def test_a_log_that_cannot_be_replayed_is_refused(store):
    with pytest.raises(InputError, match="timestamps"):
        sr.backtest(untimed(store))
    with pytest.raises(InputError, match="room for 5 periods of 14 days"):
        sr.backtest(store, horizon="14d", periods=6)


@pytest.fixture
def outputs(cli, store):
    store.to_frame().write_csv("log.csv")
    store.catalogue.table.with_columns(title=HOSTILE + pl.col("title")).write_csv("items.csv")
    command = ("backtest", "log.csv", "--items", "items.csv", "--model", "itemknn")
    printed = cli(*command, "--report", "page.html", "--out", "figures.csv", "--json")
    return printed.json, pl.read_csv("figures.csv"), Path("page.html").resolve()


def test_the_outputs_agree_and_name_no_user(outputs):
    result, table, page = outputs
    total = table.filter(period="all", segment="all", model="itemknn")["hits"].item()
    assert total == result["overall"]["segments"]["all"]["hits"]["itemknn"]
    assert (
        total
        == table.filter(pl.col("period") != "all", segment="all", model="itemknn")["hits"].sum()
    )
    assert f"{total:,}" in page.read_text()
    assert len(result["examples"]) == 3
    assert "user-" not in json.dumps(result) + page.read_text() + table.write_csv()


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_opens_offline_and_titles_stay_text(outputs, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(outputs[2].as_uri())
    assert page.inner_text("h1") == outputs[0]["finding"]
    assert all(text in page.inner_text("body") for text in (HOSTILE, "not extra sales"))
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width
