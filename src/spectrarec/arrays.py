"""Array types, and operations on ragged rows stored as flat arrays with offsets."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.integer[Any]]
Floats: TypeAlias = NDArray[np.floating[Any]]
Mask: TypeAlias = NDArray[np.bool_]

_WORTH_PACKING = 500  # entries


def offsets_of(lengths: Ints) -> Ints:
    """Where each row starts in a flat array, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def rows_of(lengths: Ints) -> Ints:
    """The row of each flat position."""
    return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)


def spans(starts: Ints, lengths: Ints) -> Ints:
    """The ranges start..start+length, one after another."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


def places(rows: Ints) -> Ints:
    """The position of each entry within its row, for entries grouped by ascending row."""
    return np.arange(len(rows)) - offsets_of(np.bincount(rows))[rows]


def run_starts(*columns: NDArray[Any]) -> Mask:
    """Where any of the columns differs from the entry before."""
    starts = np.zeros(len(columns[0]), bool)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return starts


def distinct(keys: Ints) -> Ints:
    """The sorted distinct keys; several times faster than np.unique, which hashes."""
    ordered = np.sort(keys)
    return ordered[run_starts(ordered)]


def locate(ordered: Ints, keys: Ints) -> Ints:
    """The position of each key in an ascending array, or -1."""
    if not len(ordered):
        return np.full(len(keys), -1)
    found = np.minimum(np.searchsorted(ordered, keys), len(ordered) - 1)
    return np.where(ordered[found] == keys, found, -1)


def sort_order(*columns: Ints) -> Ints:
    """The stable order by several integer columns, the most significant first.

    NumPy sorts many 64-bit words ten times faster than np.lexsort sorts columns. So the
    columns' bits are packed above each entry's position, as many as fit, from the lowest up.
    """
    count = len(columns[0])
    if count < _WORTH_PACKING:
        return np.lexsort(columns[::-1])
    position_bits = count.bit_length()
    order: Ints | None = None
    for word in _packed_words(columns, free_from=position_bits):
        keyed = word if order is None else word[order]
        keyed |= np.arange(count)
        keyed.sort()
        keyed &= (1 << position_bits) - 1
        order = keyed if order is None else order[keyed]
    assert order is not None
    return order


def sorted_columns(*columns: Ints) -> list[Ints]:
    """The columns, with their rows sorted. Rows that fit one word need no order to gather by."""
    words = [*_packed_words(columns, free_from=0)] if len(columns[0]) >= _WORTH_PACKING else []
    if len(words) != 1:
        order = sort_order(*columns)
        return [column[order] for column in columns]
    word, unpacked = words[0], []
    word.sort()
    for column in reversed(columns):
        low = int(column.min())
        width = (int(column.max()) - low).bit_length()
        unpacked.append(
            np.add(word & ((1 << width) - 1), low, dtype=column.dtype, casting="unsafe")
        )
        word >>= width
    return unpacked[::-1]


def _packed_words(columns: tuple[Ints, ...], free_from: int) -> Iterator[NDArray[np.int64]]:
    word, used = np.zeros(len(columns[0]), np.int64), free_from
    for column in reversed(columns):
        bits = np.subtract(column, column.min(), dtype=np.int64)
        width = int(bits.max()).bit_length()
        while width > 63 - used:
            room = 63 - used
            word |= (bits & ((1 << room) - 1)) << used
            yield word
            bits >>= room
            word, used, width = np.zeros_like(word), free_from, width - room
        bits <<= used
        word |= bits
        used += width
    yield word


def descending_key(scores: Floats) -> Ints:
    """Integers that ascend as single-precision scores descend."""
    bits = (scores.astype(np.float32, copy=False) + np.float32(0)).view(np.int32)  # -0.0 is 0.0
    key: Ints = ~(bits ^ ((bits >> 31) & 0x7FFFFFFF))
    return key


def batches_within(costs: Ints, budget: int) -> list[slice]:
    """Cut rows into consecutive runs that each cost about the budget, and hold at least one."""
    starts = np.flatnonzero(run_starts(offsets_of(costs)[:-1] // budget)).tolist()
    return [slice(*ends) for ends in zip(starts, [*starts[1:], len(costs)], strict=False)]
