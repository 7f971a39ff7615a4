"""Drawing batches and negative items."""

import numpy as np
from scipy.sparse import csr_array

from spectrarec.arrays import Floats, Ints, locate, rows_of

_REDRAWS = 20


def shuffled_batches(rng: np.random.Generator, count: int, batch_size: int) -> list[Ints]:
    """The numbers below `count`, shuffled, in the fewest even batches that fit the size."""
    return list(np.array_split(rng.permutation(count), -(-count // batch_size))) if count else []


class UnseenSampler:
    """Draws uniformly from the items that a user has no entry for."""

    def __init__(self, seen: csr_array) -> None:
        self._items = np.int64(seen.shape[1])
        self._keys = rows_of(np.diff(seen.indptr)) * self._items + seen.indices
        self._seen = seen

    def triples(self, users: Ints, rng: np.random.Generator) -> tuple[Ints, Ints, Ints]:
        """Those of the users who have an entry; for each, a random one, and an unseen item."""
        first, end = self._seen.indptr[users], self._seen.indptr[users + 1]
        users, first, end = (each[first < end] for each in (users, first, end))
        return users, self._seen.indices[rng.integers(first, end)], self.draw(users, rng)

    def draw(self, users: Ints, rng: np.random.Generator) -> Ints:
        items = np.zeros(len(users), np.int64)
        pending: Ints = np.arange(len(users))
        # Bounded, because a user may have seen every item.
        for _ in range(_REDRAWS):
            items[pending] = rng.integers(self._items, size=len(pending))
            pending = pending[
                locate(self._keys, users[pending] * self._items + items[pending]) >= 0
            ]
            if not len(pending):
                break
        return items


class SharedSampler:
    """Draws one set of distinct negatives for a whole batch, with known inclusion chances."""

    def __init__(self, weights: Floats, size: int) -> None:
        self._size = min(size, len(weights))
        chance = np.ones(len(weights))
        certain = np.zeros(len(weights), bool)
        # Heavy items are always drawn, and their surplus goes to the others.
        while self._size < len(weights):
            rest = weights * (self._size - certain.sum()) / weights[~certain].sum()
            chance = np.where(certain, 1, rest)
            if chance.max() <= 1:
                break
            certain |= chance > 1
        self._chance = chance
        self._order: Ints = np.arange(len(weights))
        self._draws_left = 0

    def draw(self, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Ascending items, and the logit correction that makes their sum unbiased."""
        if not self._draws_left:
            # Systematic sampling: evenly spaced points on the shuffled items' cumulated chances.
            self._order = rng.permutation(len(self._chance))
            self._ends = np.cumsum(self._chance[self._order])
            self._draws_left = len(self._chance) // self._size
        self._draws_left -= 1
        slots = np.searchsorted(self._ends[:-1], rng.random() + np.arange(self._size), "right")
        items = np.sort(self._order[slots])
        return items, -np.log(self._chance[items], dtype=np.float32)

    def restart(self) -> None:
        """Forget the current shuffle, so that an epoch depends on its own random stream alone."""
        self._draws_left = 0
