"""Models that score by the dot product of a user's vector and an item's."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from spectrarec.arrays import Floats, Ints, Mask
from spectrarec.jit import compiled, prefetch
from spectrarec.models.base import Recommender
from spectrarec.options import Options
from spectrarec.pipeline.constraints import NO_FILTER, Constraints
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.lists import ItemLists, ScoredLists, allocate
from spectrarec.pipeline.ranker import add_product
from spectrarec.pipeline.request import Request
from spectrarec.pipeline.selection import Scores

_USERS_PER_BLOCK = 2048
_TINY = 1e-9


class ItemVectors:
    def __init__(self, rows: Floats) -> None:
        self.rows = np.require(rows, np.float32, ["C", "W"])  # [items, dim]
        self._chosen_columns: Floats | None = None

    def columns_of(self, items: Ints) -> Floats:
        """[dim, items], for a caller that always gives the same items."""
        if self._chosen_columns is None:
            self._chosen_columns = np.ascontiguousarray(self.rows[items].T)
        return self._chosen_columns

    @cached_property
    def columns(self) -> Floats:
        """[dim, items]. A product with a transposed view takes twice as long."""
        return np.ascontiguousarray(self.rows.T)

    @cached_property
    def lengths(self) -> Floats:
        """[items]"""
        norms: Floats = np.maximum(np.sqrt(np.einsum("id,id->i", self.rows, self.rows)), _TINY)
        return norms


class VectorRecommender[Config: Options](Recommender[Config]):
    items: ItemVectors
    # As a source, it looks for candidates among this many best-sellers, so that the time per user
    # does not grow with the catalogue. Item neighbours find the long tail.
    searched_items = 1024

    @abstractmethod
    def user_vectors(self, context: Context) -> Floats:
        """[rows, dim]"""

    def feature_vectors(self, context: Context) -> Floats:
        """[rows, vectors, dim]: the user's vector, and then any others that describe the user."""
        return self.user_vectors(context)[:, None]

    def score(self, context: Context) -> Scores:
        scores: Floats = self.user_vectors(context) @ self.items.columns
        return scores

    def vectors(self) -> tuple[Floats, Floats]:
        log = self.log
        blocks = Request.of(log, np.arange(len(log.users))).split(_USERS_PER_BLOCK)
        users = np.concatenate([self.user_vectors(Context.of(log, block)) for block in blocks])
        return users, self.items.rows

    def similarity(self, items: Ints) -> Scores:
        rows, lengths = self.items.rows, self.items.lengths
        cosines: Floats = (rows[items] / lengths[items, None]) @ rows.T / lengths
        return cosines

    def candidates(self, context: Context, constraints: Constraints) -> Scores | None:
        best_sellers = self.log.best_sellers
        return _score_best_sellers(
            context.once(self.feature_vectors),
            self.items.rows,
            best_sellers,
            self.items.columns_of(best_sellers[: self.searched_items]),
            constraints.filter,
            constraints.allowed,
        )

    @property
    def feature_names(self) -> Sequence[str]:
        return ("below_best", "cosine")

    def features(self, context: Context, candidates: ItemLists, out: Floats) -> None:
        users = context.once(self.feature_vectors)
        _vector_features(users, self.items.rows, self.items.lengths, candidates, out)


@compiled
def _score_best_sellers(
    users: Floats, items: Floats, best_sellers: Ints, columns: Floats, filters: Ints, allowed: Mask
) -> ScoredLists:
    """Dot products with the first best-sellers, whose vectors are the `columns`.

    In a row with a filter, the next allowed best-sellers replace those it rejects.
    """
    rows, count = len(users), columns.shape[1]
    out, vectors = allocate(rows, rows * count), np.ascontiguousarray(users[:, 0])
    out.score[:] = 0
    scores, chosen = out.score.reshape(rows, count), out.item.reshape(rows, count)
    add_product(vectors, columns, scores)
    for row, own_filter in enumerate(filters):
        out.offsets[row + 1], spare = (row + 1) * count, count
        for column in range(count):
            chosen[row, column] = best_sellers[column]
        for column in range(count if own_filter != NO_FILTER else 0):
            if not allowed[own_filter, chosen[row, column]]:
                while spare < len(items) and not allowed[own_filter, best_sellers[spare]]:
                    spare += 1
                if spare == len(items):
                    break
                item, product = best_sellers[spare], np.float32(0)
                for d in range(items.shape[1]):
                    product += vectors[row, d] * items[item, d]
                chosen[row, column], scores[row, column] = item, product
                spare += 1
    return out


@compiled
def _vector_features(
    users: Floats, items: Floats, lengths: Floats, candidates: ItemLists, out: Floats
) -> None:
    """Row 0: the first vector's score, less the best of the row. Then a cosine per vector."""
    for row in range(len(users)):
        start, end = candidates.offsets[row], candidates.offsets[row + 1]
        best = np.float32(-np.inf)
        for item in candidates.item[start:end]:
            for d in range(0, items.shape[1], 16):
                prefetch(items, item * items.shape[1] + d)
        for v in range(users.shape[1]):
            square = np.float32(0)
            for d in range(items.shape[1]):
                square += users[row, v, d] ** 2
            scale = np.float32(1 / max(np.sqrt(square), _TINY))
            for c in range(start, end):
                item, product = candidates.item[c], np.float32(0)
                for d in range(items.shape[1]):
                    product += users[row, v, d] * items[item, d]
                out[1 + v, c] = product * scale / lengths[item]
                if v == 0:
                    out[0, c] = product * scale
                    best = max(best, out[0, c])
        for c in range(start, end):
            out[0, c] -= best
