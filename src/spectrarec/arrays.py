"""Array types, and operations on ragged rows stored as flat arrays with offsets."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Ints = NDArray[np.integer[Any]]
type Floats = NDArray[np.floating[Any]]
type Mask = NDArray[np.bool_]
type Number = Any  # in compiled code, where Python's and NumPy's scalars are the same


def offsets_of(lengths: Ints | Mask) -> Ints:
    """Where each row starts in a flat array, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def rows_of(lengths: Ints) -> Ints:
    """The row of each flat position."""
    return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """The ranges start..start+length, one after another."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


def positions_in_row(rows: Ints) -> Ints:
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


def batches_within(costs: Ints, budget: int) -> list[slice]:
    """Cut rows into consecutive runs that each cost about the budget, and hold at least one."""
    starts = np.flatnonzero(run_starts(offsets_of(costs)[:-1] // budget)).tolist()
    return [slice(*ends) for ends in zip(starts, [*starts[1:], len(costs)], strict=False)]


def prefixed[Array](parts: Mapping[str, Mapping[str, Array]]) -> dict[str, Array]:
    """All arrays, as `part.name`. `part_of` takes one part out again."""
    return {f"{part}.{name}": a for part, arrays in parts.items() for name, a in arrays.items()}


def part_of(arrays: Mapping[str, NDArray[Any]], prefix: str) -> dict[str, NDArray[Any]]:
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


def inverse_root(degrees: NDArray[Any]) -> Floats:
    """1 / sqrt(degree), and 1 for a degree of 0."""
    scale: Floats = (1 / np.sqrt(np.maximum(degrees, 1))).astype(np.float32)
    return scale


def log1p_in_place(values: Floats) -> None:
    """Three times as fast as NumPy's own, which has no vector loop without AVX-512."""
    np.log(np.add(values, 1, out=values), out=values)
