"""Each user's events, oldest first, as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from spectrarec.arrays import (
    Ints,
    Mask,
    offsets_of,
    rows_of,
    run_starts,
    sort_order,
    sorted_columns,
    spans,
)

SECOND = 1_000_000  # times are microseconds since 1970, UTC
HOUR = 3600 * SECOND
DAY = 24 * HOUR


@dataclass(frozen=True, eq=False)
class Histories:
    """Row r holds events offsets[r]..offsets[r + 1], ordered by time, behaviour and item.

    That order does not depend on the order of a file's rows. Without timestamps, `time` is 0.
    """

    offsets: Ints
    item: Ints
    behavior: Ints
    time: Ints

    @classmethod
    def collect(cls, rows: int, row: Ints, item: Ints, behavior: Ints, time: Ints) -> Self:
        """Group events that come in any order."""
        seconds = time // SECOND
        unit = SECOND if np.array_equal(seconds * SECOND, time) else 1  # fewer bits sort faster
        row, time, behavior, item = sorted_columns(
            row, time if unit == 1 else seconds, behavior, item
        )
        return cls(
            np.searchsorted(row, np.arange(rows + 1, dtype=row.dtype)), item, behavior, time * unit
        )

    @classmethod
    def stacked(cls, parts: "Sequence[Histories | None]") -> Self | None:
        """One row from each part, or an empty one for None. None if all parts are."""
        given = [part for part in parts if part is not None]
        if not given:
            return None
        lengths = np.array([0 if part is None else len(part.item) for part in parts])
        names = ("item", "behavior", "time")
        columns = (np.concatenate([getattr(part, name) for part in given]) for name in names)
        return cls(offsets_of(lengths), *columns)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @cached_property
    def row(self) -> Ints:
        return rows_of(self.lengths)

    @cached_property
    def events_after(self) -> Ints:
        """For each event, how many of the same user's events follow it."""
        return self.offsets[1:][self.row] - np.arange(1, len(self.item) + 1)

    @cached_property
    def moment_starts(self) -> Mask:
        """Marks the first of the events that one user has at one time."""
        return run_starts(self.row, self.time)

    @cached_property
    def moments_after(self) -> Ints:
        """For each event, how many later times the same user has events at."""
        moment = np.cumsum(self.moment_starts)
        later: Ints = moment[self.offsets[1:][self.row] - 1] - moment
        return later

    def last_times(self, default: int) -> Ints:
        times = np.full(len(self), default, np.int64)
        active = self.lengths > 0
        times[active] = self.time[self.offsets[1:][active] - 1]
        return times

    def take(self, rows: Ints, limit: int | None = None) -> Self:
        """The given rows, with at most their `limit` newest events. A negative row is empty."""
        lengths = np.where(rows >= 0, self.lengths[rows], 0)
        if limit is not None:
            lengths = np.minimum(lengths, limit)
        return self._gather(lengths, spans(self.offsets[rows + 1] - lengths, lengths))

    def newest(self, limit: int) -> Self:
        if self.lengths.max(initial=0) <= limit:
            return self
        return self.take(np.arange(len(self)), limit)

    def select(self, keep: Mask) -> Self:
        """The same rows with only some of their events."""
        kept = np.flatnonzero(keep)
        return self._gather(np.diff(np.searchsorted(kept, self.offsets)), kept)

    def without_repeats(self, may_repeat: Mask | bool = False) -> Self:
        """Keep one of each run of identical events."""
        first = run_starts(self.row, self.time, self.behavior, self.item) | may_repeat
        return self if first.all() else self.select(first)

    def merge(self, other: "Histories") -> Self:
        """Add another set of events for the same rows. Events held already are not added."""
        names = ("row", "item", "behavior", "time")
        columns = [np.concatenate([getattr(self, name), getattr(other, name)]) for name in names]
        row, item, behavior, time = columns
        order = sort_order(row, time, behavior, item)
        own = order < len(self.item)
        order = order[own | run_starts(*(column[order] for column in columns))]
        offsets = offsets_of(np.bincount(row[order], minlength=len(self)))
        return type(self)(offsets, item[order], behavior[order], time[order])

    def _gather(self, lengths: Ints, events: Ints) -> Self:
        return type(self)(
            offsets_of(lengths), self.item[events], self.behavior[events], self.time[events]
        )
