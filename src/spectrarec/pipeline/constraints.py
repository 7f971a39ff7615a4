"""What each row's list may hold."""

from typing import NamedTuple

import numpy as np

from spectrarec.arrays import Ints, Mask
from spectrarec.data.histories import Events
from spectrarec.jit import compiled
from spectrarec.pipeline.lists import ItemLists, union, unmark

NO_FILTER = -1


class Constraints(NamedTuple):
    k: Ints  # [rows]: the most items in a list
    excluded: ItemLists  # never listed for that row
    filter: Ints  # [rows]: a row of `allowed`, or NO_FILTER
    allowed: Mask  # [filters, items]

    @staticmethod
    def only(k: Ints, items: int) -> Constraints:
        """Nothing but the length of each row's list."""
        nothing = ItemLists(np.zeros(len(k) + 1, np.int64), np.empty(0, np.int32))
        return Constraints(k, nothing, np.full(len(k), NO_FILTER), np.empty((0, items), bool))

    @staticmethod
    def other_than(anchors: Ints, k: int, items: int) -> Constraints:
        """A row per anchor item, which may list any item but that one."""
        rows = len(anchors)
        own = ItemLists(np.arange(rows + 1), anchors.astype(np.int32))
        return Constraints.only(np.full(rows, k), items)._replace(excluded=own)

    @property
    def items(self) -> int:
        """The size of the catalogue."""
        return int(self.allowed.shape[1])


@compiled
def excluding(constraints: Constraints, more: ItemLists, k: Ints, marks: Ints) -> Constraints:
    """For lists of `k` items that hold none of `more` either."""
    excluded = union(constraints.excluded, more, marks)
    return Constraints(k, excluded, constraints.filter, constraints.allowed)


@compiled
def items_with(events: Events, behaviors: Mask | None, newest: int, marks: Ints) -> ItemLists:
    """The items of each row's `newest` events, of the [rows, behaviours] marked or of any."""
    offsets = np.zeros(len(events.offsets), np.int64)
    out, size = np.empty(len(events.item), np.int32), 0
    for row in range(len(offsets) - 1):
        end = events.offsets[row + 1]
        for e in range(max(events.offsets[row], end - newest), end):
            item = events.item[e]
            if (behaviors is None or behaviors[row, events.behavior[e]]) and not marks[item]:
                out[size], marks[item] = item, 1
                size += 1
        unmark(marks, out[offsets[row] : size])
        offsets[row + 1] = size
    return ItemLists(offsets, out[:size])
