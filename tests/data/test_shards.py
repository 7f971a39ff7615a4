"""A log that is counted in shards, or through a sample, gives what the whole log gives."""

from dataclasses import replace

import numpy as np
import pytest

import spectrarec as sr
from spectrarec.data import shards
from spectrarec.data.sample import Sample
from spectrarec.data.shards import shard_users
from tests.support import quick, rows_of

# A shard keeps only each item's nearest neighbours, so exact sums need room for all.
COUNTING = {name: {"neighbors": 1000} for name in ("itemknn", "rp3beta", "cobought", "nextitem")}
COUNTING |= {name: {} for name in ("popular", "trending", "recent", "buy-again", "svd")}


@pytest.fixture(scope="module")
def orders():
    """With carts, returns and a catalogue."""
    return sr.demo_shop(users=150, days=90)


def test_shards_hold_each_user_once_and_about_as_many_events(orders, monkeypatch):
    monkeypatch.setattr(shards, "EVENTS_PER_SHARD", len(orders) // 4 + 1)
    runs = shard_users(orders)
    assert np.r_[tuple(runs)].tolist() == [*range(len(orders.users))]
    sizes = [len(orders.of_users(users)) for users in runs]
    assert sizes == pytest.approx([len(orders) / 4] * 4, abs=int(orders.history.lengths.max()))


@pytest.mark.parametrize("name", COUNTING)
def test_counts_in_shards_equal_those_of_the_whole(orders, name, monkeypatch):
    def scores():
        model = quick(name, **COUNTING[name]).fit(replace(orders))  # a copy, with no counts yet
        return model.recommend(sorted(content))["score"].to_numpy()

    # A return also holds back the item's nearest neighbours.
    content = set(orders.users.text) - {row[0] for row in rows_of(orders) if row[2] == "refund"}
    whole = scores()
    monkeypatch.setattr(shards, "EVENTS_PER_SHARD", len(orders) // 3)
    assert scores() == pytest.approx(whole, rel=1e-3, abs=1e-4)


def test_a_sample_has_its_own_users_and_the_shops_counts(orders):
    sample = Sample.of(orders, len(orders) // 4, np.random.default_rng(0)).log
    assert len(sample) < len(orders) / 2
    assert rows_of(sample) == [row for row in rows_of(orders) if row[0] in sample.users]
    np.testing.assert_equal(tuple(sample.net.item_counts), tuple(orders.net.item_counts))


def test_a_samples_fold_counts_neither_its_labels_nor_anybodys_later_events(shop):
    sample = Sample.of(shop, len(shop) // 4, np.random.default_rng(0)).log
    moment = int(np.median(shop.history.time))
    fold = sample.seen(~sample.is_target & (sample.history.time < moment), moment)
    drawn = sample.users.positions_of(shop.users)[shop.history.row] >= 0
    allowed = shop.select((shop.history.time < moment) & ~(drawn & shop.is_target))
    np.testing.assert_equal(tuple(fold.item_counts), tuple(allowed.item_counts))


def test_the_default_model_learns_from_a_sample_and_lists_for_everybody(split, trained):
    model = quick("hybrid", sample_events=len(split.before_test) // 2).fit(split.before_test)
    assert model.ranker is not None
    assert model.recommend(k=1)["source"].to_list() == ["model"] * len(model.log.users)
    figures = [sr.evaluate(each, split.test)["ndcg@10"] for each in (model, trained("hybrid"))]
    assert figures[0] > 0.9 * figures[1]
