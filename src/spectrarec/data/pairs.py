"""Sets of (row, item) pairs, such as held-out purchases."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from spectrarec.arrays import Ints, distinct, locate, offsets_of

_ITEM_BITS = 32


def pair_keys(row: Ints, item: Ints) -> Ints:
    return (row.astype(np.int64) << _ITEM_BITS) + item


@dataclass(frozen=True, eq=False)
class Pairs:
    """Distinct pairs, ordered by row and then by item."""

    rows: int
    keys: Ints

    @classmethod
    def of(cls, rows: int, row: Ints, item: Ints) -> Self:
        return cls(rows, distinct(pair_keys(row, item)))

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def row(self) -> Ints:
        return self.keys >> _ITEM_BITS

    @cached_property
    def item(self) -> Ints:
        return self.keys & ((1 << _ITEM_BITS) - 1)

    @cached_property
    def lengths(self) -> Ints:
        return np.bincount(self.row, minlength=self.rows)

    @cached_property
    def offsets(self) -> Ints:
        return offsets_of(self.lengths)

    def find(self, row: Ints, item: Ints) -> Ints:
        """The position of each given pair, or -1."""
        return locate(self.keys, pair_keys(row, item))
