"""When each item's events happened, in two bytes an event and without their users."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from spectrarec.arrays import Ints, Number, batches_within, distinct, offsets_of, rows_of
from spectrarec.data.counts import sampled_times
from spectrarec.data.events import EventLog
from spectrarec.data.shards import by_shard
from spectrarec.jit import compiled
from spectrarec.pipeline.lists import grouped
from spectrarec.threads import parallel_map

_TICK_BITS = 16
_MOST_TICKS = 2**_TICK_BITS - 2
_EVENTS_PER_BLOCK = 1_000_000

Chosen = Callable[[EventLog], Ints | slice]  # which of a shard's events count


class Timeline(NamedTuple):
    """Time is cut into ticks with about as many events each, which suits any shop.

    In a log with few different times, each has its own tick.
    """

    ends: Ints  # [ticks]: the last time in each
    before: Ints  # [ticks + 1]: how many events come before each
    offsets: Ints  # [items + 1]: where each item's events start in `tick`
    tick: Ints  # [events], uint16: grouped by item, and ascending

    @staticmethod
    def of(log: EventLog, chosen: Chosen) -> Timeline:
        times, _ = sampled_times(log, partial(_times, chosen))
        if len(ends := distinct(times)) > _MOST_TICKS:
            ends = distinct(times[::-1][:: len(times) // _MOST_TICKS + 1])
        if len(ends) and ends[-1] > log.newest:  # wrong clocks must not hide the last real events
            ends = distinct(np.append(ends, log.newest))
        parts = [*by_shard(log, _by_item, chosen, ends)]
        lengths = np.diff(np.sum([part.offsets for part in parts], 0))
        # With this cost for each item, a block has too few for its keys to overflow.
        blocks = batches_within(lengths + 2 * _EVENTS_PER_BLOCK // _MOST_TICKS, _EVENTS_PER_BLOCK)
        tick = np.concatenate(parallel_map(partial(_in_order, parts), blocks))
        before = np.sum([part.before for part in parts], 0)
        return Timeline(ends, before, offsets_of(lengths), tick)

    def counts_before(self, tick: int) -> Ints:
        """[items]"""
        return _counts_before(self, tick)


def _times(chosen: Chosen, shard: EventLog) -> Ints:
    return shard.history.time[chosen(shard)]


def _by_item(shard: EventLog, chosen: Chosen, ends: Ints) -> Timeline:
    """With each item's ticks in any order."""
    events = chosen(shard)
    ticks, counts = _ticks(shard.history.time[events], ends)
    by_item = grouped(shard.history.item[events], ticks, len(shard.items))
    return Timeline(ends, offsets_of(counts), *by_item)


def _in_order(parts: list[Timeline], items: slice) -> Ints:
    keys = []
    for part in parts:
        offsets = part.offsets[items.start : items.stop + 1]
        item = rows_of(np.diff(offsets)).view(np.uint32)
        keys.append(item << _TICK_BITS | part.tick[offsets[0] : offsets[-1]])
    return np.sort(np.concatenate(keys)).astype(np.uint16)


@compiled
def count_below(values: Ints, start: Number, end: Number, bound: Number) -> Number:
    """The first index from `start` to `end` whose value is not below the bound."""
    while start < end:
        middle = (start + end) // 2
        start, end = (middle + 1, end) if values[middle] < bound else (start, middle)
    return start


@compiled
def look_back(before: Ints, end: int, share: float) -> Number:
    """The tick that lies a share of all events before the tick `end`."""
    start = max(before[end] - max(int(share * before[-1]), 1), 0)
    return min(count_below(before, np.int64(0), len(before), start + 1) - 1, end)


@compiled
def _ticks(times: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """[events]: the tick of each; and [ticks]: their events."""
    ticks, counts, tick = np.empty(len(times), np.uint16), np.zeros(len(ends), np.int64), 0
    for e, time in enumerate(times):
        # A user's next event is mostly a tick or two on.
        near = min(tick + 3, len(ends) - 1)
        if time <= ends[near] and (tick == 0 or time > ends[tick - 1]):
            tick = count_below(ends, tick, near, time)
        else:
            tick = count_below(ends, np.int64(0), len(ends), time)
        ticks[e] = tick
        counts[tick] += 1
    return ticks, counts


@compiled
def _counts_before(line: Timeline, tick: int) -> Ints:
    counts = np.empty(len(line.offsets) - 1, np.int64)
    for item, first in enumerate(line.offsets[:-1]):
        counts[item] = count_below(line.tick, first, line.offsets[item + 1], tick) - first
    return counts
