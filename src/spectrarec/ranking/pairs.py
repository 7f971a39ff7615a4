"""Sets of (row, item) pairs: the sparse form of a block of scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from spectrarec.arrays import Floats, Ints, Mask, distinct, locate, offsets_of, places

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

    @cached_property
    def place(self) -> Ints:
        return np.arange(len(self)) - self.offsets[self.row]

    def find(self, row: Ints, item: Ints) -> Ints:
        """The position of each given pair, or -1."""
        return locate(self.keys, pair_keys(row, item))

    def padded(self, values: Ints | Floats, fill: float = 0) -> Ints | Floats:
        """A value per pair as a table with a line per row; `[row, place]` reads it back."""
        table = np.full((self.rows, self.lengths.max(initial=1)), fill, values.dtype)
        table[self.row, self.place] = values
        return table


@dataclass(frozen=True, eq=False)
class Shortlist:
    """Scores for some items of each row, grouped by ascending row."""

    row: Ints
    item: Ints
    score: Floats

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32))

    @classmethod
    def joined(cls, parts: "list[Shortlist]") -> Self:
        """One after another; the caller sees to the order of rows."""
        parts = [cls.empty(), *parts]
        names = ("row", "item", "score")
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def __len__(self) -> int:
        return len(self.row)

    @cached_property
    def place(self) -> Ints:
        return places(self.row)

    def select(self, keep: Mask | Ints) -> Self:
        return type(self)(self.row[keep], self.item[keep], self.score[keep])
