"""How often a user buys each of some items: for the ranker, and for the reason in a list."""

from typing import NamedTuple

import numpy as np

from spectrarec.arrays import Floats, Ints
from spectrarec.data.histories import Events
from spectrarec.jit import compiled
from spectrarec.pipeline.lists import ItemLists, mark, row_of, unmark


class Habits(NamedTuple):
    """Each is [entries], and 0 where there are too few purchases to tell."""

    times: Ints  # the visits in which the user bought the item
    last: Ints  # the time of the last
    pause: Floats  # the mean time between two of them
    spread: Floats  # the standard deviation of that time


@compiled
def habits_of(events: Events, target: int, pause: int, lists: ItemLists, marks: Ints) -> Habits:
    """Purchases that are at most `pause` apart count as one."""
    times, last = np.zeros(len(lists.item), np.int64), np.zeros(len(lists.item), np.int64)
    mean, spread = np.zeros(len(lists.item)), np.zeros(len(lists.item))
    for row in range(len(lists.offsets) - 1):
        mark(marks, lists, row)
        for e in range(events.offsets[row], events.offsets[row + 1]):
            if events.behavior[e] == target and marks[events.item[e]]:
                entry = lists.offsets[row] + marks[events.item[e]] - 1
                gap = float(events.time[e] - last[entry])
                if times[entry] and gap > pause:
                    mean[entry] += gap
                    spread[entry] += gap * gap
                times[entry] += not times[entry] or gap > pause
                last[entry] = events.time[e]
        unmark(marks, row_of(lists, row))
    for entry in range(len(times)):
        if times[entry] > 1:
            mean[entry] /= times[entry] - 1
            spread[entry] = np.sqrt(max(spread[entry] / (times[entry] - 1) - mean[entry] ** 2, 0.0))
    return Habits(times, last, mean, spread)
