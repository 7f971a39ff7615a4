"""Rows of items, with or without scores, as flat arrays. Compiled loops take these as they are.

`marks` is always a thread's `item_marks`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spectrarec.arrays import Floats, Ints, Mask, offsets_of, positions_in_row, ranges, rows_of
from spectrarec.jit import compiled, prefetch


class ItemLists(NamedTuple):
    """Row r holds the distinct items item[offsets[r] : offsets[r + 1]]."""

    offsets: Ints  # [rows + 1], int64
    item: Ints  # [entries], int32

    @staticmethod
    def one(items: Ints) -> ItemLists:
        return ItemLists(np.array([0, len(items)]), items.astype(np.int32))

    @staticmethod
    def stack(parts: Sequence[ItemLists]) -> ItemLists:
        """The rows of all parts, one part after another."""
        lengths = np.concatenate([part.lengths for part in parts])
        return ItemLists(offsets_of(lengths), np.concatenate([part.item for part in parts]))

    @property
    def lengths(self) -> Ints:
        """[rows]"""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def row(self) -> Ints:
        """[entries]"""
        return rows_of(self.lengths)

    def take(self, rows: Ints) -> ItemLists:
        lengths = self.lengths[rows]
        return ItemLists(offsets_of(lengths), self.item[ranges(self.offsets[rows], lengths)])

    def scored(self, score: float = 1) -> ScoredLists:
        return ScoredLists(*self, np.full(len(self.item), score, np.float32))


class ScoredLists(NamedTuple):
    """Items with a score each: a sparse matrix of rows by items, in any order within a row."""

    offsets: Ints  # [rows + 1], int64
    item: Ints  # [entries], int32
    score: Floats  # [entries], float32

    @staticmethod
    def of(offsets: Ints, item: Ints, score: Floats) -> ScoredLists:
        """From arrays of any numeric type."""
        return ScoredLists(
            np.asarray(offsets, np.int64), np.asarray(item, np.int32), np.asarray(score, np.float32)
        )

    @staticmethod
    def empty(rows: int) -> ScoredLists:
        return allocate(rows, 0)

    @staticmethod
    def stack(parts: Sequence[ScoredLists]) -> ScoredLists:
        """The rows of all parts, one part after another."""
        parts = [ScoredLists.empty(0), *parts]
        scores = np.concatenate([part.score for part in parts])
        return ScoredLists(*ItemLists.stack([part.items for part in parts]), scores)

    @property
    def items(self) -> ItemLists:
        return ItemLists(self.offsets, self.item)

    @property
    def lengths(self) -> Ints:
        """[rows]"""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def row(self) -> Ints:
        """[entries]"""
        return rows_of(self.lengths)

    @property
    def rank(self) -> Ints:
        """[entries]: the position within the row, from 1."""
        return positions_in_row(self.row) + 1

    def take(self, rows: Ints) -> ScoredLists:
        return _take(self, rows.astype(np.int64))

    def rows(self, rows: slice) -> ScoredLists:
        """A run of rows, whose entries are not copied."""
        offsets = self.offsets[rows.start : rows.stop + 1]
        entries = slice(offsets[0], offsets[-1])
        return ScoredLists(offsets - offsets[0], self.item[entries], self.score[entries])

    def padded(self, rows: int) -> ScoredLists:
        """With empty rows added, to so many."""
        return self._replace(
            offsets=np.pad(self.offsets, (0, rows + 1 - len(self.offsets)), "edge")
        )

    def select(self, keep: Mask) -> ScoredLists:
        """The same rows with only some of their entries."""
        return ScoredLists(offsets_of(keep)[self.offsets], self.item[keep], self.score[keep])


@compiled
def allocate(rows: int, entries: int) -> ScoredLists:
    return ScoredLists(
        np.zeros(rows + 1, np.int64), np.empty(entries, np.int32), np.empty(entries, np.float32)
    )


@compiled
def trimmed(lists: ScoredLists) -> ScoredLists:
    """Without the entries that were allocated and not filled."""
    size = lists.offsets[-1]
    return ScoredLists(lists.offsets, lists.item[:size], lists.score[:size])


@compiled
def mark(marks: Ints, lists: ItemLists, row: int) -> None:
    """Set each of a row's items to its position in the row, from 1."""
    for position, item in enumerate(lists.item[lists.offsets[row] : lists.offsets[row + 1]]):
        marks[item] = position + 1


@compiled
def unmark(marks: Ints, items: Ints) -> None:
    for item in items:
        marks[item] = 0


@compiled
def row_of(lists: ItemLists, row: int) -> Ints:
    return lists.item[lists.offsets[row] : lists.offsets[row + 1]]


@compiled
def union(first: ItemLists, second: ItemLists, marks: Ints) -> ItemLists:
    """Each row of `first`, and then what the same row of `second` adds to it."""
    offsets = np.zeros(len(first.offsets), np.int64)
    out, size = np.empty(len(first.item) + len(second.item), np.int32), 0
    for row in range(len(offsets) - 1):
        for lists in (first, second):
            for item in row_of(lists, row):
                out[size] = item
                size += not marks[item]
                marks[item] = 1
        unmark(marks, out[offsets[row] : size])
        offsets[row + 1] = size
    return ItemLists(offsets, out[:size])


@compiled
def scores_of(wanted: ItemLists, scores: ScoredLists, marks: Ints) -> Floats:
    """[entries]: the score of each wanted item in the same row, or 0 if it has none."""
    out = np.zeros(len(wanted.item), np.float32)
    for row in range(len(wanted.offsets) - 1):
        mark(marks, wanted, row)
        for entry in range(scores.offsets[row], scores.offsets[row + 1]):
            position = marks[scores.item[entry]]
            if position:
                out[wanted.offsets[row] + position - 1] = scores.score[entry]
        unmark(marks, row_of(wanted, row))
    return out


@compiled
def added(first: ScoredLists, second: ScoredLists, marks: Ints) -> ScoredLists:
    """The sum of two sparse matrices. An item that a row has several times comes out once."""
    out, size = allocate(len(first.offsets) - 1, len(first.item) + len(second.item)), 0
    for row in range(len(out.offsets) - 1):
        start = size
        for lists in (first, second):
            for entry in range(lists.offsets[row], lists.offsets[row + 1]):
                item = lists.item[entry]
                if not marks[item]:
                    out.item[size], out.score[size] = item, 0
                    size += 1
                    marks[item] = size - start
                out.score[start + marks[item] - 1] += lists.score[entry]
        unmark(marks, out.item[start:size])
        out.offsets[row + 1] = size
    return trimmed(out)


@compiled
def transposed(lists: ScoredLists, columns: int) -> ScoredLists:
    out = allocate(columns, len(lists.item))
    for column in lists.item:
        out.offsets[column + 1] += 1
    for column in range(columns):
        out.offsets[column + 1] += out.offsets[column]
    free = out.offsets.copy()
    for row in range(len(lists.offsets) - 1):
        for entry in range(lists.offsets[row], lists.offsets[row + 1]):
            column, ahead = lists.item[entry], lists.item[min(entry + 16, len(lists.item) - 1)]
            prefetch(out.item, free[ahead])
            prefetch(out.score, free[ahead])
            out.item[free[column]], out.score[free[column]] = row, lists.score[entry]
            free[column] += 1
    return out


@compiled
def grouped(keys: Ints, values: Ints, groups: int) -> tuple[Ints, Ints]:
    """The offsets of each key's values, and the values in the order of their keys."""
    offsets, out = np.zeros(groups + 1, np.int64), np.empty_like(values)
    for key in keys:
        offsets[key + 1] += 1
    for group in range(groups):
        offsets[group + 1] += offsets[group]
    free = offsets.copy()
    for n, key in enumerate(keys):
        prefetch(out, free[keys[min(n + 16, len(keys) - 1)]])
        out[free[key]] = values[n]
        free[key] += 1
    return offsets, out


@compiled
def weighted_sums(weights: ScoredLists, table: Floats) -> Floats:
    """[rows, dim]: the sparse matrix `weights` times `table`, which is [items, dim]."""
    out = np.zeros((len(weights.offsets) - 1, table.shape[1]), np.float32)
    for row in range(len(out)):
        for entry in range(weights.offsets[row], weights.offsets[row + 1]):
            item, weight = weights.item[entry], weights.score[entry]
            for d in range(table.shape[1]):
                out[row, d] += weight * table[item, d]
    return out


@compiled
def column_sums(lists: ScoredLists, columns: int) -> Floats:
    sums = np.zeros(columns)
    for entry, column in enumerate(lists.item):
        sums[column] += lists.score[entry]
    return sums


@compiled
def scale(lists: ScoredLists, rows: Floats, columns: Floats) -> ScoredLists:
    """In place: multiply each entry by the factors of its row and its column."""
    for row, factor in enumerate(rows):
        for entry in range(lists.offsets[row], lists.offsets[row + 1]):
            lists.score[entry] *= factor * columns[lists.item[entry]]
    return lists


@compiled
def _take(lists: ScoredLists, rows: Ints) -> ScoredLists:
    total = size = 0
    for row in rows:
        total += lists.offsets[row + 1] - lists.offsets[row]
    out = allocate(len(rows), total)
    for index, row in enumerate(rows):
        for entry in range(lists.offsets[row], lists.offsets[row + 1]):
            out.item[size], out.score[size] = lists.item[entry], lists.score[entry]
            size += 1
        out.offsets[index + 1] = size
    return out
