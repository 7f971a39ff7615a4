"""Features from the quantity or the price of purchases, where an order export has them.

Whoever takes more of an item than others do comes back for it, and whoever took it on offer does
not. Fresh events have no amounts, so they count for nothing here.
"""

import math

import numpy as np

from spectrarec.arrays import Floats, Ints
from spectrarec.data.events import EventLog
from spectrarec.data.histories import DAY, Events
from spectrarec.data.shards import summed
from spectrarec.jit import compiled
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.features import copy_item_features
from spectrarec.pipeline.lists import ItemLists, mark, row_of, unmark

# All but `item_usual` are of the logarithm of an amount over the item's usual one.
FEATURES = ("own", "own_last", "user", "item_usual", "item_spread", "item_lately")
_OWN_HALF_LIFE, _ITEM_HALF_LIFE = 90 * DAY, 7 * DAY
_MOST = {"quantity": 4.0, "price": 1.0}  # so that one slip of the keyboard moves little


def amount_names(log: EventLog) -> list[str]:
    return [name for name in _MOST if log.lines and name in log.lines.arrays]


def item_features(log: EventLog, name: str) -> Floats:
    """[items, 3]"""
    counts, logs, *_ = summed(log, _sums, name, np.zeros(len(log.items), np.float32), 0, np.inf)
    usual = (logs / np.maximum(counts, 1)).astype(np.float32)
    _, _, squares, lately, weights = summed(log, _sums, name, usual, log.newest, _MOST[name])
    spread = np.sqrt(squares / np.maximum(counts, 1))
    return np.stack([usual, spread, lately / (weights + 0.5)], 1, dtype=np.float32)


def fill(
    log: EventLog, name: str, of_items: Floats, context: Context, candidates: ItemLists, out: Floats
) -> None:
    """`out` is [FEATURES, candidates]."""
    _fill(
        log.history.arrays,
        _amounts(log, name),
        log.target_index,
        _MOST[name],
        of_items,
        context.users,
        context.at,
        candidates,
        context.marks,
        out,
    )


def _amounts(log: EventLog, name: str) -> Floats:
    assert log.lines is not None
    return log.lines.arrays[name]


def _sums(shard: EventLog, name: str, usual: Floats, now: int, most: float) -> Floats:
    return _count(shard.history.arrays, _amounts(shard, name), shard.target_index, usual, now, most)


@compiled
def _relative(amount: float, usual: float, most: float) -> float:
    return min(max(math.log(amount) - usual, -most), most)


@compiled
def _count(
    events: Events, amounts: Floats, target: int, usual: Floats, now: int, most: float
) -> Floats:
    """[5, items]: the purchases with an amount; the sums of their relative amounts and of their
    squares; and the first two again, in reverse order and weighted by recency."""
    sums = np.zeros((5, len(usual)))
    for e, item in enumerate(events.item):
        if events.behavior[e] == target and 0 < amounts[e] < np.inf:
            relative = _relative(amounts[e], usual[item], most)
            weight = np.exp2(np.float32(-abs(now - events.time[e]) / _ITEM_HALF_LIFE))
            for n, value in enumerate(
                (1.0, relative, relative**2, weight * relative, 1.0 * weight)
            ):
                sums[n, item] += value
    return sums


@compiled
def _fill(
    log: Events,
    amounts: Floats,
    target: int,
    most: float,
    of_items: Floats,
    users: Ints,
    at: Ints,
    candidates: ItemLists,
    marks: Ints,
    out: Floats,
) -> None:
    """`log` has a row per user."""
    copy_item_features(of_items, candidates.item, out[3:])
    for row, user in enumerate(users):
        if user < 0:
            continue
        start, end = candidates.offsets[row], candidates.offsets[row + 1]
        weights, total, count = np.zeros(end - start), 0.0, 0
        mark(marks, candidates, row)
        for e in range(log.offsets[user], log.offsets[user + 1]):
            item = log.item[e]
            if log.behavior[e] == target and log.time[e] <= at[row] and 0 < amounts[e] < np.inf:
                amount, position = _relative(amounts[e], of_items[item, 0], most), marks[item] - 1
                total, count = total + amount, count + 1
                if position >= 0:
                    weight = np.exp2((log.time[e] - at[row]) / _OWN_HALF_LIFE)
                    weights[position] += weight
                    out[0, start + position] += weight * amount
                    out[1, start + position] = amount
        unmark(marks, row_of(candidates, row))
        for position, weight in enumerate(weights):
            out[0, start + position] /= max(weight, 1e-9)
        out[2, start:end] = total / max(count, 1)
