"""implicit's models, on the same events. A purchase weighs as two other events."""

import numpy as np
import polars as pl
from implicit.als import AlternatingLeastSquares
from implicit.nearest_neighbours import BM25Recommender
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from spectrarec.data.matrices import interactions
from spectrarec.models.similarity.weights import interest

PEERS = ("implicit-als", "implicit-bm25")


def weights_of(log):
    offsets, item, weight = interest(log)
    return csr_matrix((weight, item, offsets), (len(log.users), len(log.items))).sorted_indices()


def fit_peer(name, log, seed=0, dim=128):
    weights = weights_of(log)
    with threadpool_limits(1, "blas"):  # as implicit advises
        if name == "implicit-als":
            model = AlternatingLeastSquares(dim, regularization=10, alpha=10, random_state=seed)
        else:
            model = BM25Recommender(K=100)
        model.fit(weights, show_progress=False)
    return model


def peer_lists(model, log, k=10):
    users, bought = np.arange(len(log.users)), csr_matrix(interactions(log, log.target_index))
    if isinstance(model, BM25Recommender):
        # It scores from the very matrix that it would filter by, so purchases go afterwards.
        depth = k + min(int(np.diff(bought.indptr).max()), 300)
        items, _ = model.recommend(
            users, weights_of(log).astype(float), depth, filter_already_liked_items=False
        )
    else:
        items, _ = model.recommend(users, bought, k)
    row, item = np.repeat(users, items.shape[1]), items.ravel()
    keep = item >= 0
    keep[keep] = np.asarray(bought[row[keep], item[keep]]).ravel() == 0
    lists = pl.DataFrame(
        {"user_id": log.users.take(row[keep]), "item_id": log.items.take(item[keep])}
    )
    return lists.with_columns(rank=pl.int_range(1, pl.len() + 1).over("user_id")).filter(
        pl.col("rank") <= k
    )
