import numpy as np
import pytest
from scipy.sparse import csr_array

import spectrarec as sr
from spectrarec.data.matrices import interactions
from spectrarec.models.similarity.nearest import Similarities, largest
from spectrarec.pipeline.lists import ScoredLists
from tests.support import listed, log_of


def test_neighbours_are_the_largest_entries_off_the_diagonal():
    matrix = np.random.default_rng(0).random((40, 30), np.float32)
    sparse = csr_array(matrix)
    edges = ScoredLists.of(sparse.indptr, sparse.indices, sparse.data)
    found = largest(Similarities.of_columns(edges, 30), 4, 30)
    plain = matrix.T @ matrix * (1 - np.eye(30))
    assert (found.item.reshape(30, 4) == np.argsort(-plain, axis=1)[:, :4]).all()
    best = -np.sort(-plain, axis=1)[:, :4]
    assert found.score.reshape(30, 4) == pytest.approx(best, rel=1e-5)


def test_recent_orders_by_behaviour_and_recency():
    others = [f"o{n} x {b} {t}" for n in range(5) for b, t in (("cart", 1), ("buy", 2))]
    log = log_of(*others, "u old view 1", "u carted cart 2", "u new view 3")
    assert listed(sr.create("recent").fit(log).recommend("u", 3)) == ["carted", "new", "old"]


def test_nextitem_follows_the_direction_of_time():
    log = log_of(*(f"u{n} {i} buy {t}" for n in range(3) for t, i in enumerate("abc")), "v b buy 9")
    assert listed(sr.create("nextitem").fit(log).recommend("v")) == ["c", "a"]


def test_rp3beta_is_a_walk_from_item_to_user_to_item(shop):
    edges = interactions(shop).toarray()
    users, items = edges.sum(0), edges.sum(1, keepdims=True)
    walks = (edges / users**0.8).T @ (edges / items / users**0.3)
    np.fill_diagonal(walks, 0)
    best = -np.sort(-walks)[:, :5]
    found = sr.create("rp3beta", neighbors=5).fit(shop).neighbors
    assert found.score == pytest.approx(best[best > 0] / best[best > 0].mean(), rel=1e-4)


def test_trends_are_as_of_the_moment_of_asking():
    early, late = (
        [f"{item}{n} {item} buy {t + n}" for n in range(40)]
        for item, t in (("old", 10), ("new", 100))
    )
    model = sr.create("trending").fit(log_of("u other view 1", *early, *late))
    assert [listed(model.recommend("u", 1, at=at)) for at in (99, 200)] == [["old"], ["new"]]
