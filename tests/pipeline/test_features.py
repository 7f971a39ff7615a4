"""Features against values worked out by hand, on a log that is small enough to do so."""

from math import log, log1p, sqrt

import numpy as np
import pytest
import torch

import spectrarec as sr
from spectrarec.models.ranking.network import RankerNetwork
from spectrarec.models.ranking.training_set import TrainingSet
from spectrarec.models.saved_vectors import SavedVectors
from spectrarec.pipeline.features import compute_features, feature_names
from spectrarec.pipeline.lists import ItemLists
from spectrarec.pipeline.ranker import Ranker
from tests.support import context_of, log_of, quick

LOG = log_of(
    *("u a view 100", "u b view 200", "u a view 300", "u b buy 300", "u c view 5000"),
    *("v a view 150", "v a buy 250", "v d buy 400"),
    *("w d view 9000", "w e view 10000"),
)
FORTY_YEARS = 1.3e9


def features_of(model, items, user="u", **options):
    """By item, and then by name. Another user's row comes first, and must leave no trace."""
    context = context_of(LOG, ["v", user], **options)
    positions = LOG.items.find([*"ead", *items])
    candidates = ItemLists(np.array([0, 3, len(positions)]), positions)
    table = compute_features([model], context, candidates)[:, 3:]
    names = [name.partition(".")[2] for name in feature_names([model])]
    return {
        item: dict(zip(names, column, strict=True))
        for item, column in zip(items, table.T.tolist(), strict=True)
    }


def indexed(name, **options):
    model = sr.create(name, **options)
    model.index(LOG)
    return model


def logs(values):
    return {name: log1p(value) for name, value in values.items()}


def test_own_events():
    # Of the 6 viewed pairs, 2 were bought. `u` has events at 100, 200, 300 and 5000.
    rate = (2 + 0.5) / (6 + 1)
    of_user = {
        "user_items.view": 3,
        "user_items.buy": 1,
        "user_unbought_items.view": 2,
        "user_rate.view": 1000 * (1 + 3 * rate) / (3 + 3),
        "user_purchases_with.view": 1.5 / 2,
        "user_idle": 5000,
        "user_idle_since_purchase": 9700,
        "user_last_hour": 1,
        "user_moments": 4,
        "user_live": 0,
    }
    smooth_rate = (1 + 30 * rate) / (2 + 30)
    ages = (9900, 9700)
    of_a = {
        "score": 1000 * smooth_rate * (1 / 4 + 1 / 2),
        "touched": 1,
        "bought": 0,
        "events.view": 2,
        "events.buy": 0,
        "last_recency.view": sqrt(1 / 2),
        "last_recency.buy": 0,
        "last_freshness.view": FORTY_YEARS / 9701,
        "last_freshness.buy": 0,
        "summed_recency.view": 1 / 4 + 1 / 2,
        "summed_recency.buy": 0,
        "recency": 1 / 2,
        "event_recency": 1 / 3,
        "purchase_recency": 1 / 2,
        "visit_freshness": FORTY_YEARS / 4701,
        "first_freshness": FORTY_YEARS / 9901,
        "moments": 2,
        "score_by_minutes": 1000 * smooth_rate * sum(1 / (1 + age / 600) for age in ages),
        "score_by_days": 1000 * smooth_rate * sum(1 / (1 + age / 86_400) for age in ages),
        "score_by_root_days": 1000 * smooth_rate * sum((1 + age / 86_400) ** -0.5 for age in ages),
    }
    of_item = {
        "item_users.view": log(3),
        "item_users.buy": log(2),
        "item_rate.view": log((1 + 3 * rate) / (2 + 3)),
        "item_smooth_rate.view": log(smooth_rate),
    }
    found = features_of(indexed("recent"), "dab")
    assert found["a"] == pytest.approx(logs(of_a | of_user) | of_item, rel=1e-5)
    untouched = logs(dict.fromkeys(of_a, 0) | of_user)
    assert {name: found["d"][name] for name in untouched} == pytest.approx(untouched, rel=1e-5)
    bought = logs(
        {
            "bought": 1,
            "events.buy": 1,
            "last_freshness.buy": FORTY_YEARS / 9701,
            "purchase_recency": 1,
        }
    )
    assert {name: found["b"][name] for name in bought} == pytest.approx(bought, rel=1e-5)


def test_own_events_after_the_moment_of_asking_are_not_read():
    found = features_of(indexed("recent"), "ac", at=200)
    assert (found["a"]["events.view"], found["c"]["touched"]) == pytest.approx((log(2), 0))
    assert found["a"]["user_live"] == pytest.approx(log(2))


def test_neighbours():
    model = indexed("itemknn")
    # Nearest first: a has d (2) and c (1), b has d (0.5), and d has a (4).
    table = {"offsets": [0, 2, 3, 3, 4, 4], "item": [3, 2, 3, 0], "score": [2, 1, 0.5, 4]}
    kinds = (np.int64, np.int32, np.float32)
    model.restore(
        LOG, {n: np.array(v, kind) for (n, v), kind in zip(table.items(), kinds, strict=True)}
    )
    # `u`'s events on a have the recencies 1/4 and 1/2; those on b, 1/3 and 1/2.
    sums = {
        "sum.view": 2 + 0.5 + 2,
        "sum.buy": 0.5,
        "max": 2,
        "links": 4,
        "recent_sum": 2 / 4 + 2 / 2 + 0.5 / 3 + 0.5 / 2,
        "latest_sum": 2 / 64 + 2 / 8 + 0.5 / 27 + 0.5 / 8,
    }
    # Its one neighbour, a, has 4 of the 10 events, and 1 of the 3 purchases.
    of_item = {
        "total_similarity": log(4.1),
        "top_similarity": log(4.1),
        "neighbor_events": 4 * log(5) / 4.1,
        "neighbor_conversion": 4 * log(2.5 / (4 * 3 / 10 + 1.5)) / 4.1,
    }
    found = features_of(model, "ed")
    assert found["d"] == pytest.approx(
        logs({n: 4 * v for n, v in sums.items()}) | of_item, rel=1e-5
    )
    assert [found["e"][name] for name in sums] == [0] * len(sums)


@pytest.mark.parametrize(
    ("at", "item", "counts"),
    [
        # The 10 events, in order, are on a a b a a b d c d e. The 3 purchases are of a, b and d.
        # Windows hold the last 1, 1 and 3 events, and the last purchase.
        (None, "d", [1, 1, 1, 0, 0, 1, 400, 200, 2]),
        (20_000, "d", [1, 1, 1, 0, 0, 1, 400, 200, 2]),
        (300, "a", [0, 0, 0, 1, 1, 2, 600, 200, 4]),  # the two events at 300 stay together
        (300, "d", [0] * 9),
    ],
)
def test_trends_as_of_the_moment_of_asking(at, item, counts):
    windows = [f"{k}.{w}" for k in ("purchases", "events") for w in ("short", "medium", "long")]
    names = [*windows, "since_first_event", "since_last_event", "events.all"]
    expected = logs(dict(zip(names, counts, strict=True)))
    assert features_of(indexed("trending"), item, at=at)[item] == pytest.approx(expected)


ITEM_VECTORS = np.array([[1, 0], [0, 2], [0, 0], [3, 4], [1, 1]], np.float32)


def test_svd():
    model = sr.create("svd", decay=1)
    model.restore(LOG, {"items": ITEM_VECTORS})

    def cosine(x, y):
        return (3 * x + 4 * y) / 5 / sqrt(x * x + y * y)

    user = (1 / 4 + 1 / 2, 2 * (1 / 3 + 2 / 2))  # a purchase counts twice
    found = features_of(model, "da")
    assert found["d"] == pytest.approx(
        {
            "below_best": 0,
            "cosine": cosine(*user),
            "cosine.view": cosine(2, 2),
            "cosine.buy": cosine(0, 2),
            "latest_cosine": cosine(1 / 16 + 1 / 4, 2 * (1 / 9 + 1 / 4)),
        }
    )
    assert found["a"]["below_best"] == pytest.approx(user[0] / np.hypot(*user) - 5 * cosine(*user))


def test_saved_vectors_of_a_member_and_of_a_user_without_one():
    model = SavedVectors.of(
        "spectramb", LOG, np.array([0]), np.vstack([[0, 7], ITEM_VECTORS], dtype="f")
    )
    assert features_of(model, "bd")["b"] == pytest.approx({"below_best": 2 - 4, "cosine": 1})
    user = np.array([3, 4]) / sqrt(2) + [1, 1]
    assert features_of(model, "a", "w")["a"]["cosine"] == pytest.approx(user[0] / np.hypot(*user))


@pytest.mark.parametrize(("features", "width"), [(48, 64), (13, 10), (3, 2)])
def test_the_compiled_ranker_equals_the_trained_network(features, width):
    torch.manual_seed(0)
    network, lengths = RankerNetwork(features, width), [37, 0, 1, 16]
    with torch.no_grad():
        for tensor in network.state_dict().values():
            tensor.normal_(0, 0.3)
        table = 20 * torch.randn(sum(lengths), features)  # some of it is clipped
        candidates = ItemLists(np.cumsum([0, *lengths]), np.zeros(len(table), np.int32))
        scores = Ranker((), network.weights()).score(candidates, table.T.contiguous().numpy()).score
        network.standardize(table)
        expected = [network(row[None], torch.zeros(1, len(row)))[0] for row in table.split(lengths)]
    assert scores == pytest.approx(torch.cat(expected).numpy(), rel=1e-4, abs=1e-3)


def test_features_are_the_same_in_training_and_in_answering(split, monkeypatch, tmp_path):
    """With `valid`, the last lists that training draws are of the finished sources."""
    drawn, sample = [], TrainingSet.sample
    monkeypatch.setattr(
        TrainingSet, "sample", lambda *given: drawn.append(sample(*given)) or sample(*given)
    )
    quick("hybrid").fit(split.train, split.valid, threads=1).save(tmp_path)
    model, lists, answered = sr.load(tmp_path), drawn[-1], []
    score = Ranker.score
    monkeypatch.setattr(Ranker, "score", lambda *given: answered.append(given[2]) or score(*given))
    assert len(lists) > 20
    for user, features, real in zip(lists.users, lists.features, lists.real, strict=True):
        model.recommend(model.log.users.text[user], at="last-event")
        assert np.array_equal(features[real].numpy(), answered[-1].T.astype(np.float16))
