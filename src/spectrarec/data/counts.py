"""The shop's statistics that every model needs: who bought what, and what sells now."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from spectrarec.arrays import Floats, Ints, Mask
from spectrarec.data.histories import DAY, Events
from spectrarec.data.shards import by_shard, summed, view_of
from spectrarec.data.span import plausible_span
from spectrarec.jit import compiled

if TYPE_CHECKING:
    from spectrarec.data.events import EventLog

# In what sells now, a purchase counts half once this share of all, or this many, have followed it.
_HALF_LIFE_SHARE, _HALF_LIFE_PURCHASES = 0.03, 2000
_HALF_LIFE_SPAN = 0.2  # in a small shop, after this share of the log at the latest
_SAMPLED_EVENTS = 2_000_000


class ItemCounts(NamedTuple):
    """Each [items]."""

    events: Ints
    buyers: Ints
    linked: Mask  # whether it shares a user with another item


def item_counts(log: EventLog) -> ItemCounts:
    return ItemCounts(*summed(log, _item_counts))


def time_span(log: EventLog) -> tuple[int, int]:
    spans = [span for span in by_shard(log, _time_span) if span] or [(0, 0)]
    return min(span[0] for span in spans), max(span[1] for span in spans)


def sampled_times(log: EventLog, times_of: Callable[[EventLog], Ints]) -> tuple[Ints, int]:
    """An ascending sample of all shards' times, with the latest; and how many each stands for."""
    step = len(view_of(log).log) // _SAMPLED_EVENTS + 1
    return np.sort(np.concatenate([*by_shard(log, _every, times_of, step)])), step


def recent_buyers(log: EventLog) -> Floats:
    """[items]: its buyers, who count for less the longer ago they last bought it."""
    times, step = sampled_times(log, _last_purchase_times)
    ages, span = np.abs(log.newest - times), log.newest - log.time_span[0]
    later = max(int(_HALF_LIFE_SHARE * len(ages)), _HALF_LIFE_PURCHASES // step)
    later = min(later, len(ages) - 1)
    half_life = min(np.partition(ages, later)[later], _HALF_LIFE_SPAN * span)
    return summed(log, _recent_buyers, log.newest, max(half_life, DAY if log.dated else 1))


def purchase_times(shard: EventLog) -> Ints:
    return shard.history.time[shard.is_target]


def _item_counts(shard: EventLog) -> tuple[Ints, Ints, Mask]:
    return _count(shard.history.arrays, shard.target_index, len(shard.items))


def _time_span(shard: EventLog) -> tuple[int, int] | None:
    return plausible_span(shard.history.time) if len(shard) else None


def _every(shard: EventLog, times_of: Callable[[EventLog], Ints], step: int) -> Ints:
    times = times_of(shard)
    return times if step == 1 or not len(times) else np.append(times[::step], times.max())


def _last_purchases(shard: EventLog) -> Mask:
    return one_per_pair(shard.history.arrays, shard.target_index, len(shard.items), True)


def _last_purchase_times(shard: EventLog) -> Ints:
    return shard.history.time[_last_purchases(shard)]


def _recent_buyers(shard: EventLog, newest: int, half_life: float) -> Floats:
    bought, history = np.flatnonzero(_last_purchases(shard)), shard.history
    weights = np.exp2(-np.abs(newest - history.time[bought]) / half_life)
    return np.bincount(history.item[bought], weights, len(shard.items)).astype(np.float64)


@compiled
def one_per_pair(events: Events, behavior: int, items: int, last: bool) -> Mask:
    """Marks each user's first event, or their `last`, of one behaviour on each item."""
    marked = np.zeros(len(events.item), np.bool_)
    last_user = np.zeros(items, np.int32)  # numbered from 1
    for user in range(1, len(events.offsets)):
        start, end = events.offsets[user - 1], events.offsets[user]
        for n in range(start, end):
            e = start + end - 1 - n if last else n
            if events.behavior[e] == behavior:
                marked[e] = last_user[events.item[e]] != user
                last_user[events.item[e]] = user
    return marked


@compiled
def _count(events: Events, target: int, items: int) -> tuple[Ints, Ints, Mask]:
    counts, buyers = np.zeros(items, np.int64), np.zeros(items, np.int64)
    linked, last_buyer = np.zeros(items, np.bool_), np.zeros(items, np.int32)  # numbered from 1
    for user in range(1, len(events.offsets)):
        for e in range(events.offsets[user - 1], events.offsets[user]):
            item = events.item[e]
            counts[item] += 1
            if events.behavior[e] == target:
                buyers[item] += last_buyer[item] != user
                last_buyer[item] = user
            if e > events.offsets[user - 1] and item != events.item[e - 1]:
                linked[item] = linked[events.item[e - 1]] = True
    return counts, buyers, linked
