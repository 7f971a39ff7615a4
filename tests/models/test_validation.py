"""The figures that training reports, and the protocols behind them."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import spectrarec as sr
from spectrarec.cli.summary import verdict_text
from spectrarec.data.histories import DAY
from spectrarec.data.horizon import horizon_for
from spectrarec.data.summary import stray_times
from spectrarec.models.hybrid.examples import ExampleBuilder
from spectrarec.models.hybrid.folds import plan_folds
from spectrarec.models.registry import MODELS, create
from spectrarec.models.validation import Validation
from spectrarec.studies import runner
from spectrarec.studies.tuning import search_space
from tests.support import grocer, on_days, quick


@pytest.fixture(scope="module")
def browsed():
    return sr.simulate_shop(1500, 300, 30, days=120)


@pytest.mark.parametrize("name", ["hybrid", "sasrec"])
def test_the_figure_for_the_coming_days_comes_true(browsed, name):
    split = sr.split_by_time(browsed, valid=0, test=0.12)
    model = quick(name).fit(split.before_test, horizon="14d")
    known = split.test.to_frame().filter(pl.col("user_id").is_in(model.log.users.text))
    coming, live = (model.validation[p]["hit_rate@10"][name] for p in ("coming_days", "live"))
    assert coming == pytest.approx(sr.evaluate(model, known)["hit_rate@10"], abs=0.1)
    assert live > coming + 0.3


@pytest.mark.parametrize("name", ["hybrid", "spectramb"])
def test_the_purchases_behind_the_figures_neither_train_nor_stop_the_model(browsed, name):
    def before_the_figures(frame):
        curve = quick(name).fit(frame, horizon="14d").curve
        return [(e.loss, e.validation) for e in curve if " on all " not in e.stage]

    frame, time = browsed.to_frame(), pl.col("timestamp")
    late = frame.filter(time > time.max() - timedelta(days=14))
    changed = pl.concat(
        [
            frame.filter(time <= time.max() - timedelta(days=14)),
            late.with_columns(pl.col("item_id").shuffle(0)),
        ]
    )
    assert before_the_figures(changed) == before_the_figures(frame) != []


def test_a_fold_by_time_sees_only_its_past_and_is_labelled_by_its_horizon():
    log, horizon, rng = grocer(), 7 * DAY, np.random.default_rng(0)
    folds = plan_folds(Validation.of(log, horizon, rng), horizon, 10**6, rng).by_time
    time, keys = log.history.time, log.pair_keys()
    assert len(folds) > 5
    for back, fold in enumerate(folds, 2):
        moment = log.newest - back * horizon
        assert np.array_equal(fold.visible, time <= moment)
        labels = fold.held.users[fold.held.truth.row] * len(log.items) + fold.held.truth.item
        known = np.isin(log.history.row, log.history.row[fold.visible])
        assert {*labels} == {*keys[(time > moment) & (time <= moment + horizon) & known]}


def test_a_fold_holds_a_purchase_that_is_returned_later(monkeypatch):
    frame, seen, draw = grocer().to_frame(), [], ExampleBuilder.from_held_out
    first = frame.sort("timestamp").filter(pl.col("item_id").str.starts_with("kettle")).head(1)
    returned = first.with_columns(behavior=pl.lit("refund"), timestamp=frame["timestamp"].max())

    def noting(self, model, *rest):
        seen.append(len(model.log.to_frame().join(first, on=frame.columns)))
        return draw(self, model, *rest)

    monkeypatch.setattr(ExampleBuilder, "from_held_out", noting)
    model = quick("hybrid", preset="fast", source_options={}).fit(pl.concat([frame, returned]))
    assert seen[0] == 1
    assert model.log.to_frame().join(first, on=frame.columns).is_empty()


@pytest.mark.parametrize(
    ("days", "a_day", "horizon"), [(300, 100, 14), (1000, 5, 180), (1000, 50, 60), (9, 500, 1)]
)
def test_the_horizon_is_sized_from_the_log(days, a_day, horizon):
    log = on_days([(f"u{n % 50}", f"i{n % 7}", n / a_day) for n in range(days * a_day)])
    assert horizon_for(log) == horizon * DAY


def test_a_given_horizon():
    log = grocer()
    assert {horizon_for(log, each) for each in ("2w", "14 days", "336h", timedelta(14))} == {
        14 * DAY
    }
    for given, message in (("14", "like 14d"), ("0d", "like 14d"), ("200d", "at most half")):
        with pytest.raises(sr.InputError, match=message):
            horizon_for(log, given)
    with pytest.raises(sr.InputError, match="needs times"):
        horizon_for(sr.read_events(log.to_frame().drop("timestamp")), "14d")


def test_train_gives_both_figures_for_any_model(cli, browsed):
    browsed.to_frame().write_csv("log.csv")
    command = ("train", "log.csv", "--out", "m", "--model", "itemknn", "--horizon", "10d")
    text, described = cli(*command).out, cli(*command, "--json").json
    assert 0 < text.index("For the coming 10 days") < text.index("visitor on the site now")
    assert described["horizon_days"] == sr.load("m").describe()["horizon_days"] == 10
    for protocol in ("coming_days", "live"):
        figures = described["validation"][protocol]
        assert figures["protocol"] == protocol
        assert [*figures["ndcg@10"]] == ["itemknn", "recent", "trending", "popular"]


@pytest.mark.parametrize(
    ("verdict", "words"),
    [("within noise", "too close"), ("better", "hybrid is better"), ("worse", "recent is better")],
)
def test_a_verdict_is_about_the_best_rule(verdict, words):
    table = {
        "ndcg@10": {"hybrid": 0.2, "recent": 0.21, "popular": 0.1},
        "verdicts": {"recent": verdict, "popular": "better"},
    }
    assert words in verdict_text("hybrid", table)


def test_with_few_lists_the_ranker_is_drawn_to_the_best_rule(trained):
    ranker = trained("hybrid").ranker
    assert ranker.feature_names[ranker.weights.rule.argmax()] == "recent.score"
    more = quick("hybrid", examples=4000, epochs=1).fit(sr.simulate_shop(3000, 200, 30))
    assert ranker.weights.trust < 0.7 < 0.9 < more.ranker.weights.trust


def test_a_barely_trained_ranker_is_still_as_good_as_the_rule(trained, split):
    model = quick("hybrid", learning_rate=1e-9).fit(split.before_test)
    figures = [sr.evaluate(each, split.test)["ndcg@10"] for each in (model, trained("recent"))]
    assert figures[0] >= figures[1] - 0.005


def test_compare_splits_by_time_and_says_so(browsed):
    results = sr.compare(browsed, ["recent", sr.Recent(decay=1.0001)])
    assert results.data["protocol"] == "coming_days"
    assert "one moment" in results.data["split"]
    assert "ranked best" not in results.finding
    assert "ranked best" in sr.compare(browsed, ["recent", "popular"], split="last").finding


def test_one_early_test_row_does_not_change_the_protocol(browsed):
    split = sr.split_by_time(browsed)
    model, test = sr.create("recent").fit(split.before_test), split.test.to_frame()
    early = test.head(1).with_columns(pl.col("timestamp") - timedelta(days=60))
    with pytest.warns(sr.DataWarning, match="1 of the .* precede"):
        result = sr.evaluate(model, pl.concat([test, early]))
    assert result.to_dict() == sr.evaluate(model, test).to_dict()
    assert result.protocol == "coming_days"
    assert sr.evaluate(model, test, at="last-event").protocol == "live"


def test_kept_runs_are_not_reused_by_other_code(shop, tmp_path, monkeypatch):
    code = tmp_path / "code"
    code.mkdir()
    monkeypatch.setattr(runner, "_PACKAGE", code)
    for text, kept in (("old", 1), ("old", 1), ("new", 2)):
        (code / "model.py").write_text(text)
        runner._code_digest.cache_clear()
        sr.compare(shop, ["popular"], runs=tmp_path / "runs")
        assert len([*(tmp_path / "runs").iterdir()]) == kept
    runner._code_digest.cache_clear()


@pytest.mark.parametrize("name", MODELS)
def test_a_search_surrounds_each_default(name):
    for option, values in create(name).options.searched().items():
        default = search_space(name, {})[option][0]
        if isinstance(default, int | float):
            assert min(values) <= default <= max(values), option


def test_no_hybrid_trial_is_pruned_by_its_likelihood(shop):
    fixed = {"preset": "fast", "examples": 300, "epochs": 4, "patience": 4}
    trials = sr.tune(shop, "hybrid", options=fixed, trials=2, split="last").trials
    assert [(trial["state"], trial["curve"]) for trial in trials] == [("finished", [])] * 2


@pytest.mark.parametrize(("count", "days_ahead"), [(1, 120), (60, 27_000)])
@pytest.mark.parametrize("days", [60, 700])
def test_a_wrong_clock_does_not_move_now(count, days_ahead, days):
    rows = [(f"u{n % 99}", f"i{n % 17}", days * n / 3000) for n in range(3000)]
    strays = [(f"u{n}", "i0", days + days_ahead + n) for n in range(count)]
    assert stray_times(on_days(rows)) is None
    assert on_days(rows + strays).newest == on_days(rows).newest
    assert stray_times(on_days(rows + strays)).startswith(f"{count} time")


@pytest.mark.parametrize(("closed", "after"), [(12, 3), (40, 30)])
def test_a_shop_that_opens_again_is_no_wrong_clock(closed, after):
    rows = [(f"u{n % 99}", f"i{n % 17}", n / 30) for n in range(9000)]
    rows += [(f"u{n}", "i0", 300 + closed + n / 30) for n in range(after)]
    assert stray_times(on_days(rows)) is None
