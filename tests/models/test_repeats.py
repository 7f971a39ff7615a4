"""Repeat buying is found in the log, and everything follows the one choice."""

from math import log1p

import numpy as np
import pytest

import spectrarec as sr
from spectrarec.pipeline.features import compute_features
from spectrarec.pipeline.lists import ItemLists
from tests.support import context_of, grocer, listed, log_of, on_days, quick


@pytest.fixture(scope="module")
def model():
    return quick("hybrid", examples=3000, epochs=6).fit(grocer())


def test_milk_comes_back_and_a_kettle_does_not(model):
    bought = model.log.to_frame().select("user_id", "item_id").unique()
    again = model.recommend(k=5).join(bought, on=["user_id", "item_id"])["item_id"]
    assert again.str.starts_with("staple").sum() > 2.5 * len(model.log.users)
    assert again.str.starts_with("kettle").sum() < 0.02 * len(model.log.users)


def test_it_learns_what_is_due(model):
    """Counts alone cannot tell: each staple is bought every four weeks."""
    figures = model.validation["coming_days"]
    assert figures["verdicts"]["buy-again"] == "better"
    assert figures["ndcg@10"]["hybrid"] > 1.2 * figures["ndcg@10"]["buy-again"]


def test_what_counts_as_rebuying(shop):
    weekly = [(f"u{n}", "milk", day) for n in range(9) for day in (0, 7)]
    assert on_days(weekly).lists_repeats
    assert not on_days(weekly[:4]).lists_repeats
    sent_twice = [
        (f"u{n}", f"i{day}", day + late) for n in range(9) for day in (0, 7) for late in (0, 1e-3)
    ]
    assert not on_days(sent_twice).lists_repeats
    rated = on_days(weekly).to_frame().drop("behavior").with_columns(rating=5)
    assert not sr.read_events(rated).lists_repeats
    assert not shop.lists_repeats


@pytest.mark.parametrize("cut", [sr.split_by_time, sr.leave_last_out])
@pytest.mark.parametrize("exclude_seen", [None, "buy"])
def test_splits_and_their_models_follow_the_choice(cut, exclude_seen):
    split = cut(grocer(), exclude_seen=exclude_seen)
    repeats = split.test.to_frame().join(split.before_test.to_frame(), on=["user_id", "item_id"])
    result = sr.evaluate(sr.create("buy-again").fit(split.before_test), split.test)
    assert repeats.is_empty() == (exclude_seen == "buy")
    assert ("Repeat purchases count" in result.description) == (exclude_seen is None)
    assert result.reachable > 0.99


def test_the_commands_follow_the_choice_and_say_it(cli):
    grocer().to_frame().write_csv("log.csv")
    train = ("train", "log.csv", "--model", "buy-again", "--out")
    assert "People rebuy here" in cli(*train, "found").out
    assert "left out" in cli(*train, "told", "--exclude-seen", "buy").out

    def sources(*arguments):
        return {row["source"] for row in cli("recommend", *arguments, "-k", 1, "--json").json}

    assert sources("found") == sources("told", "--exclude-seen", "none") == {"model"}
    assert sources("told") == {"popular-fallback"}
    for command in (
        ("compare", "log.csv", "--model", "buy-again"),
        ("tune", "log.csv", "--model", "buy-again", "--trials", 1),
    ):
        assert "Repeat purchases count" in cli(*command).out
        assert "leave out a user's items with 'buy'" in cli(*command, "--exclude-seen", "buy").out


def test_early_stopping_follows_the_choice():
    split = sr.split_by_time(grocer())
    repeats = split.valid.to_frame().join(
        split.train.to_frame(), on=["user_id", "item_id"], how="semi"
    )
    assert quick("lightgcn", epochs=1).fit(split.train, repeats).curve[0].validation > 0
    with pytest.raises(sr.InputError, match="--exclude-seen none"):
        quick("lightgcn").fit(split.train, repeats, exclude_seen="buy")


HABITS = on_days(
    [
        *(("u", "milk", day) for day in (0, 8, 18, 27)),
        *(("u", "rice", day) for day in (0, 18)),
        *(("u", "salt", day) for day in (0, 1, 2, 37)),
        ("u", "kettle", 8),
        ("v", "milk", 30),
        ("v", "bread", 38),
    ]
)


def test_buy_again_and_its_reasons():
    lists = sr.create("buy-again").fit(HABITS).recommend("u", exclude_seen="none", explain=True)
    assert lists.select("item_id", "reason").rows()[:4] == [
        ("milk", "bought about every 9 days; last 11 days ago"),
        ("salt", "bought 4 times; last 1 day ago"),
        ("rice", "bought twice; last 20 days ago"),
        ("kettle", "bought 30 days ago"),
    ]


def test_without_real_times_a_reason_gives_no_days():
    model = sr.create("buy-again").fit(log_of(*["u milk buy"] * 9, row_order=True))
    assert model.recommend("u", explain=True)["reason"].to_list() == ["bought before"]


def test_features_by_hand():
    """`u` came on the days 0, 1, 2, 8, 18, 27 and 37, and is asked about on day 38."""
    model = sr.create("buy-again")
    model.index(HABITS)
    candidates = ItemLists(np.array([0, 1, 3]), HABITS.items.find(["milk", "milk", "bread"]))
    table = compute_features([model], context_of(HABITS, ["v", "u"]), candidates)
    milk, bread = (dict(zip(model.feature_names, c, strict=True)) for c in table.T[1:].tolist())
    ages, visits_ago = np.array([38, 30, 20, 11]), np.array([6, 3, 2, 1])
    # Milk has 3 repeats in 5 sales, and the shop 7 in 13.
    usual_share, usual_pause = 8 / 14, np.log([8, 10, 9, 18, 1, 1, 35]).mean()
    pause = np.exp((np.log(8 * 10 * 9) + 2 * usual_pause) / (3 + 2))
    expected = {
        "purchases.7_days": 100 * (0.5 ** (ages / 7)).sum(),
        "share_of_visits.2": 100 * (0.5 ** (visits_ago / 2)).sum() / (0.5 ** (np.r_[:7] / 2)).sum(),
        "share_since_first": 100 * 4 / 8,
        "visits_since": 2,
        "pause": 9,
        "pause_spread": 10 * np.std([8, 10, 9]) / 9,
        "overdue": 10 * 11 / 9,
        "item_overdue": 10 * 11 / pause,
        "user_basket": 11 / 7,
        "item_repeat_share": 100 * (3 + 2) / (5 + 2 / usual_share) / usual_share,
        "item_pause": pause,
    }
    assert {name: milk[name] for name in expected} == pytest.approx(
        {name: log1p(value) for name, value in expected.items()}, rel=1e-5
    )
    assert bread["overdue"] == bread["score"] == bread["share_since_first"] == 0
    assert milk["item_rebuy_rate.120_days"] > bread["item_rebuy_rate.120_days"]


def test_features_of_quantities_by_hand():
    rows = [("u", "tea", 0, 1), ("u", "tea", 90, 16), ("v", "tea", 90, 4), ("u", "cup", 90, None)]
    user, item, day, quantity = zip(*rows, strict=True)
    time = [1_700_000_000 + 86_400 * each for each in day]
    log = sr.read_events({"user_id": user, "item_id": item, "time": time, "quantity": quantity})
    model = sr.create("buy-again")
    model.index(log)
    candidates = ItemLists(np.array([0, 1, 2]), log.items.find(["tea", "tea"]))
    table = compute_features([model], context_of(log, ["u", "guest"]), candidates)[-6:] / np.log(4)
    old = 0.5 ** (90 / 7)
    of_item = [1, (2 / 3) ** 0.5, (1 - old) / (2.5 + old)]
    assert model.feature_names[-6] == "quantity.own"
    assert table[:, 0] == pytest.approx([(1 - 0.5) / 1.5, 1, 0, *of_item], abs=1e-5)
    assert table[:, 1] == pytest.approx([0, 0, 0, *of_item], abs=1e-5)


def test_a_best_seller_is_never_explained_by_another():
    rng = np.random.default_rng(0)
    rows = [
        f"u{n} {item} buy"
        for n in range(300)
        for item in ("bananas", "gasoline")
        if rng.random() < 0.7
    ]
    rows += [f"u{n} other{rng.integers(40)} buy" for n in range(300)]
    rows += [f"u{n} {item} buy" for n in range(15) for item in ("nappies", "wipes")]
    model = sr.create("cobought").fit(log_of(*rows))
    events = [{"item_id": item, "behavior": "buy"} for item in ("gasoline", "nappies")]
    lists = model.recommend("guest", events=events, explain=True)
    reasons = dict(lists.select("item_id", "reason").rows())
    assert reasons["wipes"] == "bought by buyers of nappies"
    assert reasons["bananas"] == "a best-seller"


def test_strangers_and_short_lists_get_what_sells_now():
    rows = [(f"u{n}", "sledge", n % 50) for n in range(300)]
    rows += [(f"v{n}", "parasol", 180 + n % 10) for n in range(60)]
    model = sr.create("recent").fit(on_days([*rows, ("w", "hat", 100)]))
    assert listed(model.recommend("stranger", 2)) == ["parasol", "sledge"]
    assert listed(model.recommend("w", 2)) == ["parasol", "sledge"]
    assert model.recommend("w", 2)["source"].unique().to_list() == ["popular-fallback"]
