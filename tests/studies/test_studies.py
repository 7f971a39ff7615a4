import numpy as np
import polars as pl
import pytest

import spectrarec as sr
from spectrarec.studies import runner
from spectrarec.studies.catalog import STUDIES
from spectrarec.studies.experiment import Experiment, Variant, with_noise, without_behavior
from spectrarec.studies.probes import information_bits
from spectrarec.studies.report import render
from spectrarec.studies.results import tabulate
from spectrarec.studies.tuning import _try, search_space
from tests.support import rows_of

TINY = {"dim": 8, "epochs": 1}
HOSTILE = "<img src=x onerror=alert(1)>$\\b$</td>"


def test_a_planted_winner_is_found_in_the_right_direction(shop):
    results = sr.compare(shop, ["popular", "recent", sr.Recent(decay=1.0001)], split="last")
    verdicts = [row["verdict"] for row in results.rows]
    assert verdicts[0] == "worse"
    assert sorted(verdicts[1:]) == ["reference", "within noise"]
    assert "Clearly worse: popular" in results.finding


@pytest.mark.parametrize("name", STUDIES)
def test_every_study_runs_and_renders(name, tmp_path_factory):
    runs = tmp_path_factory.getbasetemp() / "runs"  # the studies have many in common
    results = sr.study(name, sr.simulate_shop(50, 60, 25), options=TINY, seeds=1, runs=runs)
    assert len({row["label"] for row in results.rows}) == len(results.rows)
    assert "<figure>" in render(vars(results))


def test_under_noise_a_model_is_tested_against_its_peer_under_the_same_noise(shop):
    variants = [
        Variant(model="spectramb", **spec) for spec in STUDIES["filter-trial"].variants(shop)
    ]
    users = np.random.default_rng(0).random(200)
    levels = {"learned filter +0%": 1, "learned filter +20%": 0.5, "no filter +0%": 0.9}
    outcomes = []
    for variant in variants:
        own = levels.get(variant.label, 0.6) * users
        per_user = dict.fromkeys(runner.TESTED_METRICS, own)
        outcomes.append([{"figures": {"ndcg@10": own.mean()}, "per_user": per_user}])
    rows, _ = tabulate(variants, outcomes, against_best=False)
    assert [row["verdict"] for row in rows] == ["reference", "worse", "worse", "better"]
    assert rows[3]["against"] == "learned filter +20%"


def test_the_callers_options_reach_a_model_unless_it_was_given_its_own(shop):
    model = sr.create("itemknn", k1=2.0)
    results = sr.compare(shop, [model], options={"k1": 3.0, "neighbors": 7})
    assert results.rerun["variants"][0]["options"] == {"k1": 2.0, "neighbors": 7}


def test_a_report_is_written_only_as_a_page(shop, tmp_path):
    (events := tmp_path / "events.csv").write_text("precious")
    with pytest.raises(sr.InputError, match="html"):
        sr.compare(shop, ["popular"]).report(events)
    assert events.read_text() == "precious"


def test_finished_runs_are_kept_and_shared(shop, tmp_path, monkeypatch):
    first = sr.study("spectramb-ablations", shop, options=TINY, seeds=2, runs=tmp_path)
    assert first.rows[0]["seed_range"] > 0
    ran, run_once = [], runner.run_once
    monkeypatch.setattr(
        runner, "run_once", lambda shared, task: ran.append(task[0].label) or run_once(shared, task)
    )
    assert (
        sr.study("spectramb-ablations", shop, options=TINY, seeds=2, runs=tmp_path).rows
        == first.rows
    )
    sr.study("fixed-filters", shop, options=TINY, seeds=1, runs=tmp_path)
    sr.study("spectra", sr.simulate_shop(50, 60, 25), options=TINY, seeds=1, runs=tmp_path)
    assert ran == ["low pass", "high pass", "full model"]


def test_noise_adds_only_untouched_pairs(shop):
    added = set(rows_of(with_noise(shop, 0.1, seed=0))) - set(rows_of(shop))
    assert len(added) == pytest.approx(0.1 * len(shop), rel=0.01)
    assert not {row[:2] for row in added} & {row[:2] for row in rows_of(shop)}


def test_leaving_out_a_behaviour_keeps_the_others(shop):
    assert rows_of(without_behavior(shop, "view")) == [r for r in rows_of(shop) if r[2] != "view"]


def test_the_information_estimate_at_its_two_ends():
    labels, noise = np.arange(20_000) < 10_000, np.random.default_rng(0).random(20_000)
    assert information_bits(labels + noise, labels) == pytest.approx(1, abs=0.01)
    assert information_bits(noise, labels) == pytest.approx(0, abs=0.01)


def test_tuning_starts_from_the_defaults_and_keeps_fixed_options(shop):
    tuned = sr.tune(shop, "itemknn", options={"neighbors": 7}, trials=6)
    assert tuned.trials[0]["options"] == {
        n: v[0] for n, v in search_space("itemknn", {"neighbors": 7}).items()
    }
    assert tuned.score == max(trial["score"] for trial in tuned.trials)
    assert tuned.options["neighbors"] == 7
    assert len(sr.tune(shop, "itemknn", trials=None, seconds=1e-9).trials) == 1


@pytest.mark.parametrize(("bar", "state", "epochs"), [(0.0, "finished", 5), (1.0, "pruned", 3)])
def test_a_trial_below_the_median_is_pruned(split, bar, state, epochs):
    experiment = Experiment.of(split.train, test=split.valid)
    outcome = _try((experiment, "lightgcn", 0, "cpu"), ({"epochs": 5}, [[bar] * 5] * 3))
    assert (outcome["state"], len(outcome["curve"])) == (state, epochs)


@pytest.fixture
def hostile_report(shop, tmp_path):
    frame = shop.to_frame().with_columns(pl.col("behavior").replace("view", HOSTILE))
    sr.study("behaviors", frame, options=TINY, seeds=1).report(tmp_path / "report.html")
    return tmp_path / "report.html"


def test_users_text_is_escaped(hostile_report):
    assert "<img src=x" not in hostile_report.read_text()
    assert "&lt;img src=x" in hostile_report.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 380])
def test_the_report_opens_offline_in_a_browser(hostile_report, page, width):
    noticed = []
    page.on("console", lambda message: noticed.append(message.text))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or noticed.append(r.url))
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(hostile_report.as_uri())
    assert f"without {HOSTILE}" in page.inner_text("body")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert noticed == []
