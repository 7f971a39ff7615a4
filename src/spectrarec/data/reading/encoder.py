"""Numbering a column's distinct values as its chunks arrive.

A cast to Polars' Categorical does the same, but takes ten times as long on a million ids.
"""

from typing import Any

import numpy as np
import polars as pl

from spectrarec.arrays import Ints
from spectrarec.data.ids import take
from spectrarec.data.reading.coding import Coded
from spectrarec.jit import compiled, prefetch

_AHEAD = 16  # rows


class Encoder:
    def __init__(self) -> None:
        self._values, self._seed = pl.Series(dtype=pl.String), 0
        self._table = np.zeros((1024, 2), np.int64)
        self._chunks: list[Ints] = []
        self._dtypes: set[Any] = set()

    def add(self, column: pl.Series) -> None:
        self._dtypes.add(column.dtype)
        text = column.cast(pl.String)
        if text.null_count():
            text = text.fill_null("")  # which is a spelling of a missing value too
        while True:
            codes, new = _encode(self._hashes(text), self._table, len(self._values))
            if len(codes) < len(text):
                self._rebuild(4 * len(self._table))
                continue
            values = self._values
            if len(new):  # adding "" copies the text, which would keep its whole chunk in memory
                values = pl.concat([values, take(text, new) + ""], rechunk=True)
            if take(values, codes).equals(text):
                break
            self._seed += 1  # two values had one hash
            self._rebuild(len(self._table))
        self._values = values
        self._chunks.append(codes)

    def finish(self) -> Coded:
        codes, self._chunks = np.concatenate([np.zeros(0, np.int32), *self._chunks]), []
        is_one_integer_type = len(self._dtypes) == 1 and next(iter(self._dtypes)).is_integer()
        return Coded(self._values, codes, self._dtypes.pop() if is_one_integer_type else pl.String)

    def _hashes(self, text: pl.Series) -> Ints:
        return text.hash(self._seed).to_numpy(writable=True).view(np.int64)

    def _rebuild(self, slots: int) -> None:
        while True:
            self._table = np.zeros((slots, 2), np.int64)
            if len(_encode(self._hashes(self._values), self._table, 0)[1]) == len(self._values):
                return
            self._seed += 1


@compiled
def _encode(hashes: Ints, table: Ints, known: int) -> tuple[Ints, Ints]:
    """Each row's code, and the rows at which new ones first occur.

    `table` is open-addressed: [a power of two, 2] of a hash and its code + 1. The codes end early
    if it gets half full.
    """
    codes, new = np.empty(len(hashes), np.int32), np.empty(len(hashes), np.uint32)
    mask, count = len(table) - 1, 0
    for row, key in enumerate(hashes):
        prefetch(table, 2 * (hashes[min(row + _AHEAD, len(hashes) - 1)] & mask))
        slot = key & mask
        while table[slot, 1] and table[slot, 0] != key:
            slot = (slot + 1) & mask
        if not table[slot, 1]:
            if 2 * (known + count) >= len(table):
                return codes[:row], new[:count]
            table[slot, 0], table[slot, 1], new[count] = key, known + count + 1, row
            count += 1
        codes[row] = table[slot, 1] - 1
    return codes, new[:count]
