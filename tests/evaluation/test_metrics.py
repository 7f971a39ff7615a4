import json
import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spectrarec as sr
from spectrarec.evaluation.diversity import diversity
from spectrarec.evaluation.metrics import per_user
from spectrarec.evaluation.statistics import (
    bootstrap_intervals,
    holm,
    paired_p_value,
    smallest_effect,
)
from tests.support import Fixed, log_of

LOG = log_of("u z buy", "v z buy", "w z buy", *(f"other {item} view" for item in "abcx"))


def test_a_worked_example():
    result = sr.evaluate(
        Fixed(LOG, {"a": 3, "x": 2, "b": 1}), log_of("u a buy", "u b buy", "u c buy"), 2
    )
    assert result.overall.means == pytest.approx(
        {
            "hit_rate@2": 1,
            "recall@2": 1 / 3,
            "precision@2": 0.5,
            "ndcg@2": 0.6131,
            "mrr@2": 1,
            "map@2": 0.5,
        },
        abs=1e-4,
    )


def test_a_test_pair_counts_once():
    test = log_of("u a buy 1", "u a buy 2", "u b buy 3")
    result = sr.evaluate(Fixed(LOG, {"a": 2, "b": 1}), test, 2)
    assert [result[f"{name}@2"] for name in ("recall", "map", "ndcg")] == [1, 1, 1]


def test_a_user_with_no_list_misses_and_one_with_no_truth_is_skipped():
    log = log_of("u a view", "v a buy", "w a view")
    result = sr.evaluate(Fixed(log, {}), log_of("u a buy", "v unknown buy", "w a view"), 1)
    assert (result["hit_rate@1"], result.overall.users, result.skipped_users) == (0.5, 2, 1)
    assert (result.visited.means["hit_rate@1"], result.unvisited.means["hit_rate@1"]) == (1, 0)
    assert result.reachable == 0.5


def test_ties_never_favour_the_target():
    log = log_of(*(f"u{n} i{n} view" for n in range(100)), "buyer i0 buy")
    test = log_of(*(f"u{n} i{n} buy" for n in range(100)))
    assert sr.evaluate(Fixed(log, np.zeros(100)), test, 10)["hit_rate@10"] == pytest.approx(0.10)


def test_excluding_every_behaviour_reports_what_is_still_reachable(trained, split):
    result = sr.evaluate(trained("popular"), split.test, exclude_seen="all")
    assert result.reachable == pytest.approx(
        result.unvisited.pairs / result.overall.pairs, abs=0.01
    )
    assert result.visited.means["hit_rate@10"] == 0


def test_coverage_and_popularity():
    result = sr.evaluate(Fixed(LOG, {"z": 2, "a": 1}), log_of("u a buy", "other a buy"), 1)
    assert (result["coverage@1"], result["popularity@1"]) == (2 / 5, 1.5)


def test_evaluating_twice_gives_the_same(trained, split):
    first, second = (sr.evaluate(trained("itemknn"), split.test) for _ in range(2))
    assert first.to_dict() == second.to_dict()
    low, high = first.overall.intervals["ndcg@10"]
    assert low < first["ndcg@10"] < high
    assert "ndcg@20" in str(first)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.booleans(), min_size=1, max_size=12), st.integers(0, 5), st.integers(1, 15))
def test_metrics_equal_their_formulas(hits, missed, k):
    targets = max(sum(hits) + missed, 1)
    ranks = [rank for rank, hit in enumerate(hits[:k], 1) if hit]
    best = min(targets, k)
    expected = {
        "hit_rate": bool(ranks),
        "recall": len(ranks) / targets,
        "precision": len(ranks) / k,
        "ndcg": sum(1 / math.log2(r + 1) for r in ranks)
        / sum(1 / math.log2(r + 2) for r in range(best)),
        "mrr": 1 / ranks[0] if ranks else 0,
        "map": sum(found / rank for found, rank in enumerate(ranks, 1)) / best,
    }
    got = per_user(np.array([hits]), np.array([targets]), k)
    assert {name: values[0] for name, values in got.items()} == pytest.approx(
        {n: float(v) for n, v in expected.items()}
    )


def test_the_interval_is_as_wide_as_theory_says():
    hits = (np.arange(4000) < 800).astype(float)
    assert bootstrap_intervals(hits[None])[0] == pytest.approx([0.1876, 0.2124], abs=0.002)


def test_the_paired_test_keeps_its_nominal_rate_and_finds_a_winner():
    rng = np.random.default_rng(0)

    def ndcg(rate):
        return (rng.random((2000, 500)) < rate) / np.log2(rng.integers(2, 12, (2000, 500)))

    def rejected(rate):
        return np.mean([paired_p_value(row) < 0.05 for row in ndcg(rate) - ndcg(0.1)])

    assert 0.035 < rejected(0.1) < 0.065
    assert rejected(0.2) > 0.95
    assert paired_p_value(np.linspace(1, 2, 9)) == paired_p_value(np.zeros(99)) == 1


def test_the_smallest_effect_is_found_four_times_in_five():
    noise = np.random.default_rng(0).normal(0, 0.2, (2000, 500))
    found = [paired_p_value(row + smallest_effect(noise[0])) < 0.05 for row in noise]
    assert np.mean(found) == pytest.approx(0.8, abs=0.05)


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_diversity_drops_self_pairs_and_guards_the_pole():
    log = log_of("u a buy", "v a buy", "v b buy", "w c buy")

    def of(*items):
        return diversity(
            log, np.zeros(len(items), int), log.items.find(items), log.history.take(np.array([0]))
        )

    alike, unlike = of("a", "b"), of("b", "c")
    assert alike["internal_diversity"] == alike["external_diversity"] == pytest.approx(2**0.5)
    assert (unlike["internal_distance"], unlike["internal_diversity"]) == (pytest.approx(1), None)


@pytest.mark.slow
def test_cascading_rank_gives_its_published_figures_by_both_judges(real_data, tmp_path):
    task = real_data / "taobao15k"
    model = sr.create("cascading-rank").fit([task / "train.csv.gz", task / "valid.csv"], threads=2)
    result = sr.evaluate(model, task / "test.csv", 10)
    assert (round(result["hit_rate@10"], 4), round(result["ndcg@10"], 4)) == (0.3324, 0.1626)
    if (referee := real_data.parent / "tools" / "referee.py").exists():
        model.recommend(threads=2).write_csv(tmp_path / "lists.csv")
        judged = json.loads(
            subprocess.check_output([sys.executable, referee, task, tmp_path / "lists.csv"])
        )
        for theirs, ours in ((judged, result.overall), (judged["unvisited"], result.unvisited)):
            assert theirs["hr@10"] == round(ours.means["hit_rate@10"], 4)
            assert theirs["ndcg@10"] == round(ours.means["ndcg@10"], 4)
