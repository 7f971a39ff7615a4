"""Each user's events, oldest first, as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from spectrarec.arrays import Ints, Mask, offsets_of, rows_of, run_starts
from spectrarec.jit import compiled, prefetch
from spectrarec.threads import parallel_map, thread_count

EARLIEST, LATEST = -(2**63), 2**63 - 1  # before and after every time
SECOND = 1_000_000  # times are microseconds since 1970, UTC
HOUR = 3600 * SECOND
DAY = 24 * HOUR
_EVENTS_PER_THREAD = 1_000_000


class Events(NamedTuple):
    """The arrays of `Histories`, in the form that compiled loops take."""

    offsets: Ints  # [rows + 1], int64
    item: Ints  # [events], int32
    behavior: Ints  # [events], int16
    time: Ints  # [events], int64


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
        columns = _typed(row, item, behavior, time)
        out = _allocate_for(rows, columns[0])
        parts = thread_count() if len(row) > _EVENTS_PER_THREAD else 1
        parallel_map(
            lambda n: _collect(out, n * rows // parts, (n + 1) * rows // parts, *columns),
            range(parts),
        )
        return cls(*out)

    @classmethod
    def empty(cls, rows: int) -> Self:
        return cls(*_allocate(rows, 0))

    @classmethod
    def stack(cls, parts: Sequence[Histories]) -> Self:
        """The rows of all parts, one part after another."""
        names = ("lengths", "item", "behavior", "time")
        lengths, *columns = (np.concatenate([getattr(p, name) for p in parts]) for name in names)
        return cls(offsets_of(lengths), *columns)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.arrays)  # without what was derived from them

    @property
    def arrays(self) -> Events:
        return Events(self.offsets, self.item, self.behavior, self.time)

    @cached_property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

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
        return _moments_after(self.offsets, self.time)

    def last_times(self, rows: Ints, default: int) -> Ints:
        """The time of each given row's newest event. A negative row is empty."""
        return _last_times(self.offsets, self.time, rows.astype(np.int64, copy=False), default)

    def take(self, rows: Ints, limit: int | None = None) -> Self:
        """The given rows, with at most their `limit` newest events. A negative row is empty."""
        most = len(self.item) if limit is None else limit
        return type(self)(*_take(self.arrays, rows.astype(np.int64, copy=False), most))

    def rows(self, rows: slice) -> Self:
        """A run of rows, whose events are not copied."""
        offsets = self.offsets[rows.start : rows.stop + 1]
        events = slice(offsets[0], offsets[-1])
        return type(self)(offsets - offsets[0], *(column[events] for column in self.arrays[1:]))

    def count_by_row(self, marked: Mask) -> Ints:
        return np.diff(_kept_offsets(self.offsets, marked))

    def newest(self, limit: int) -> Self:
        if self.lengths.max(initial=0) <= limit:
            return self
        return self.take(np.arange(len(self)), limit)

    def until(self, moments: Ints) -> Self:
        """Each row's events at or before its moment."""
        if not _any_after(self.offsets, self.time, moments):
            return self
        return self.select(self.time <= moments[self.row])

    def select(self, keep: Mask) -> Self:
        """The same rows with only some of their events."""
        offsets = _kept_offsets(self.offsets, keep)
        # NumPy's own arrays get huge pages, which fill three times as fast.
        columns = [np.empty(offsets[-1] + 1, column.dtype) for column in self.arrays[1:]]
        _select(self.arrays, keep, Events(offsets, *columns))
        return type(self)(offsets, *(column[:-1] for column in columns))

    def without_items(self, other: Histories, marks: Ints) -> Self:
        """Without the events on any item that the same row of `other` has."""
        return self.select(~among(self.offsets, self.item, other.offsets, other.item, marks))

    def without_repeats(self, may_repeat: Mask) -> Self:
        """Keep one of each run of identical events, except of the [behaviours] that may repeat."""
        keep = _not_repeated(self.arrays, may_repeat)
        return self if keep.all() else self.select(keep)

    def find(self, row: Ints, item: Ints, behavior: Ints, time: Ints) -> Ints:
        """The position of each given event, all of which must be here."""
        return _find(self.arrays, *_typed(row, item, behavior, time))

    def merge(self, other: Histories, with_repeats: bool = False) -> Self:
        """Add another set of events for the same rows. Events held already are not added.

        `with_repeats`, an event that either has several times is kept as often as it has it.
        """
        return type(self)(*_merge(self.arrays, other.arrays, with_repeats))


def _typed(*columns: Ints) -> list[Ints]:
    """Numba compiles once for each type of array, and a read-only one is a type of its own."""
    kinds = (np.int32, np.int32, np.int16, np.int64)
    return [np.require(array, kind, ["C", "W"]) for array, kind in zip(columns, kinds, strict=True)]


@compiled
def among(offsets: Ints, items: Ints, other_offsets: Ints, others: Ints, marks: Ints) -> Mask:
    """Marks the `items` that the same row of `others` holds too."""
    found = np.empty(len(items), np.bool_)
    for row in range(len(offsets) - 1):
        own = others[other_offsets[row] : other_offsets[row + 1]]
        for item in own:
            marks[item] = 1
        for n in range(offsets[row], offsets[row + 1]):
            found[n] = marks[items[n]]
        for item in own:
            marks[item] = 0
    return found


@compiled
def _kept_offsets(offsets: Ints, keep: Mask) -> Ints:
    kept = np.zeros(len(offsets), np.int64)
    for r in range(len(offsets) - 1):
        kept[r + 1] = kept[r]
        for is_kept in keep[offsets[r] : offsets[r + 1]]:
            kept[r + 1] += is_kept
    return kept


@compiled
def _select(events: Events, keep: Mask, out: Events) -> None:
    """`out` has one entry to spare, so that no branch is needed."""
    size = np.uint64(0)
    for e in range(len(keep)):
        out.item[size], out.behavior[size] = events.item[e], events.behavior[e]
        out.time[size] = events.time[e]
        size += np.uint64(keep[e])


@compiled
def is_repeated(events: Events, e: int) -> bool:
    """Whether it is the same as the event before."""
    _, item, behavior, time = events
    return bool(
        time[e] == time[e - 1] and item[e] == item[e - 1] and behavior[e] == behavior[e - 1]
    )


@compiled
def _not_repeated(events: Events, may_repeat: Mask) -> Mask:
    keep = np.ones(len(events.item), np.bool_)
    for r in range(len(events.offsets) - 1):
        for e in range(events.offsets[r] + 1, events.offsets[r + 1]):
            if is_repeated(events, e):
                keep[e] = may_repeat[events.behavior[e]]
    return keep


@compiled
def _find(events: Events, row: Ints, item: Ints, behavior: Ints, time: Ints) -> Ints:
    found = np.empty(len(row), np.int64)
    for n, r in enumerate(row):
        low, high = events.offsets[r], events.offsets[r + 1]
        while low < high:
            e = (low + high) // 2
            if (events.time[e], events.behavior[e], events.item[e]) < (
                time[n],
                behavior[n],
                item[n],
            ):
                low = e + 1
            else:
                high = e
        found[n] = low
    return found


@compiled
def _allocate(rows: int, events: int) -> Events:
    return Events(
        np.zeros(rows + 1, np.int64),
        np.empty(events, np.int32),
        np.empty(events, np.int16),
        np.empty(events, np.int64),
    )


@compiled
def _allocate_for(rows: int, row: Ints) -> Events:
    out = _allocate(rows, len(row))
    for r in row:
        out.offsets[r + 1] += 1
    for r in range(rows):
        out.offsets[r + 1] += out.offsets[r]
    return out


@compiled
def _collect(
    out: Events, first: int, last: int, row: Ints, item: Ints, behavior: Ints, time: Ints
) -> None:
    """Fill the rows from `first` to before `last`."""
    offsets, items, behaviors, times = out
    free = offsets.copy()
    for e, r in enumerate(row):
        ahead = row[min(e + 16, len(row) - 1)]
        if first <= ahead < last:
            prefetch(items, free[ahead])
            prefetch(behaviors, free[ahead])
            prefetch(times, free[ahead])
        if first <= r < last:
            items[free[r]], behaviors[free[r]], times[free[r]] = item[e], behavior[e], time[e]
            free[r] += 1
    # Shell sort: in place, and quick on rows that are short or nearly in order, as most are.
    for r in range(first, last):
        start, end = offsets[r], offsets[r + 1]
        gap = end - start
        while gap > 1:
            gap = gap // 3 | 1
            for e in range(start + gap, end):
                key, to = (times[e], behaviors[e], items[e]), e
                while to - gap >= start:
                    before = times[to - gap], behaviors[to - gap], items[to - gap]
                    if before <= key:
                        break
                    times[to], behaviors[to], items[to] = before
                    to -= gap
                times[to], behaviors[to], items[to] = key


@compiled
def _take(events: Events, rows: Ints, limit: int) -> Events:
    total = 0
    for r in rows:
        if r >= 0:
            total += min(events.offsets[r + 1] - events.offsets[r], limit)
    out, size = _allocate(len(rows), total), 0
    for index, r in enumerate(rows):
        if r >= 0:
            end = events.offsets[r + 1]
            for e in range(max(events.offsets[r], end - limit), end):
                out.item[size], out.behavior[size] = events.item[e], events.behavior[e]
                out.time[size] = events.time[e]
                size += 1
        out.offsets[index + 1] = size
    return out


@compiled
def _merge(own: Events, other: Events, with_repeats: bool) -> Events:
    rows, size = len(own.offsets) - 1, 0
    offsets, items, behaviors, times = _allocate(rows, len(own.item) + len(other.item))
    for r in range(rows):
        a, b = own.offsets[r], other.offsets[r]
        while a < own.offsets[r + 1] or b < other.offsets[r + 1]:
            own_first = b == other.offsets[r + 1] or (
                a < own.offsets[r + 1]
                and (own.time[a], own.behavior[a], own.item[a])
                <= (other.time[b], other.behavior[b], other.item[b])
            )
            if own_first:
                key = own.time[a], own.behavior[a], own.item[a]
                a += 1
                if b < other.offsets[r + 1]:
                    b += key == (other.time[b], other.behavior[b], other.item[b])
            else:
                key = other.time[b], other.behavior[b], other.item[b]
                b += 1
                last = size - 1
                again = size > offsets[r] and key == (times[last], behaviors[last], items[last])
                if again and not with_repeats:
                    continue
            times[size], behaviors[size], items[size] = key
            size += 1
        offsets[r + 1] = size
    return Events(offsets, items[:size], behaviors[:size], times[:size])


@compiled
def _moments_after(offsets: Ints, time: Ints) -> Ints:
    later = np.zeros(len(time), np.int32)
    for r in range(len(offsets) - 1):
        for e in range(offsets[r + 1] - 2, offsets[r] - 1, -1):
            later[e] = later[e + 1] + (time[e] != time[e + 1])
    return later


@compiled
def _last_times(offsets: Ints, time: Ints, rows: Ints, default: int) -> Ints:
    last = np.empty(len(rows), np.int64)
    for index, r in enumerate(rows):
        last[index] = (
            time[offsets[r + 1] - 1] if r >= 0 and offsets[r + 1] > offsets[r] else default
        )
    return last


@compiled
def _any_after(offsets: Ints, time: Ints, moments: Ints) -> bool:
    found = False
    for r, moment in enumerate(moments):
        found |= offsets[r + 1] > offsets[r] and time[offsets[r + 1] - 1] > moment
    return found
