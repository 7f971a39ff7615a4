"""Features from the quantity or the price of purchases, where an order export has them.

Whoever takes more of an item than others do comes back for it, and whoever took it on offer does
not. Fresh events have no amounts, so they count for nothing here.
"""

from typing import NamedTuple

import numpy as np

from spectrarec.arrays import Floats, Ints
from spectrarec.data.events import EventLog
from spectrarec.data.histories import DAY, Events
from spectrarec.jit import compiled
from spectrarec.pipeline.features import copy_item_features
from spectrarec.pipeline.lists import ItemLists, mark, row_of, unmark

# All but `item_usual` are of the logarithm of an amount over the item's usual one.
FEATURES = ("own", "own_last", "user", "item_usual", "item_spread", "item_lately")
_OWN_HALF_LIFE, _ITEM_HALF_LIFE = 90 * DAY, 7 * DAY
_MOST = {"quantity": 4.0, "price": 1.0}  # so that one slip of the keyboard moves little


class Amounts(NamedTuple):
    relative: Floats  # [events]; NaN where there is no purchase with an amount
    of_items: Floats  # [items, 3]

    @staticmethod
    def of(log: EventLog, name: str) -> "Amounts":
        assert log.lines is not None
        amounts = np.require(log.lines.arrays[name], np.float32, ["C", "W"])
        events, items = log.history.arrays, len(log.items)
        return _amounts(events, amounts, log.target_index, log.newest, items, _MOST[name])


def amount_names(log: EventLog) -> list[str]:
    return [name for name in _MOST if log.lines and name in log.lines.arrays]


@compiled
def _amounts(
    events: Events, amounts: Floats, target: int, now: int, items: int, most: float
) -> Amounts:
    relative, counts = np.full(len(amounts), np.nan, np.float32), np.zeros(items)
    usual, squares, lately, weights = (
        np.zeros(items),
        np.zeros(items),
        np.zeros(items),
        np.zeros(items),
    )
    for e, item in enumerate(events.item):
        if events.behavior[e] == target and 0 < amounts[e] < np.inf:
            relative[e] = np.log(amounts[e])
            usual[item] += relative[e]
            counts[item] += 1
    of_items = np.zeros((items, 3), np.float32)
    for e, item in enumerate(events.item):
        if not np.isnan(relative[e]):
            relative[e] = min(max(relative[e] - usual[item] / counts[item], -most), most)
            weight = np.exp2(np.float32(-abs(now - events.time[e]) / _ITEM_HALF_LIFE))
            squares[item] += relative[e] ** 2
            lately[item] += weight * relative[e]
            weights[item] += weight
    for item, count in enumerate(counts):
        of_items[item, 0] = usual[item] / max(count, 1)
        of_items[item, 1] = np.sqrt(squares[item] / max(count, 1))
        of_items[item, 2] = lately[item] / (weights[item] + 0.5)
    return Amounts(relative, of_items)


@compiled
def fill(
    log: Events,
    amounts: Amounts,
    users: Ints,
    at: Ints,
    candidates: ItemLists,
    marks: Ints,
    out: Floats,
) -> None:
    """`log` has a row per user, and `out` is [FEATURES, candidates]."""
    copy_item_features(amounts.of_items, candidates.item, out[3:])
    for row, user in enumerate(users):
        if user < 0:
            continue
        start, end = candidates.offsets[row], candidates.offsets[row + 1]
        weights, total, count = np.zeros(end - start), 0.0, 0
        mark(marks, candidates, row)
        for e in range(log.offsets[user], log.offsets[user + 1]):
            amount, position = amounts.relative[e], marks[log.item[e]] - 1
            if log.time[e] <= at[row] and not np.isnan(amount):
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
