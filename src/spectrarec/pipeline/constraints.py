"""What each row's list may hold."""

from typing import NamedTuple

import numpy as np

from spectrarec.arrays import Ints, Mask
from spectrarec.data.histories import Events, Histories
from spectrarec.jit import compiled, item_marks
from spectrarec.pipeline.lists import ItemLists, union, unmark

NO_FILTER = -1


class Constraints(NamedTuple):
    k: Ints  # [rows]: the most items in a list
    excluded: ItemLists  # never listed for that row
    filter: Ints  # [rows]: a row of `allowed`, or NO_FILTER
    allowed: Mask  # [filters, items]

    @staticmethod
    def other_than(anchors: Ints, k: int, items: int) -> "Constraints":
        """A row per anchor item, which may list any item but that one."""
        rows = len(anchors)
        own = ItemLists(np.arange(rows + 1), anchors.astype(np.int32))
        return Constraints(
            np.full(rows, k), own, np.full(rows, NO_FILTER), np.empty((0, items), bool)
        )

    @property
    def items(self) -> int:
        """The size of the catalogue."""
        return int(self.allowed.shape[1])

    def excluding(self, more: ItemLists, k: Ints) -> "Constraints":
        """For lists of `k` items that hold none of `more` either."""
        return Constraints(k, union(self.excluded, more, self.items), self.filter, self.allowed)


def items_with(
    history: Histories, behaviors: Mask, items: int, newest: int | None = None
) -> ItemLists:
    """The items on which each row has one of its [rows, behaviours], in its `newest` events."""
    limit = len(history.item) if newest is None else newest
    return _items_with(history.arrays, behaviors, limit, item_marks(items))


@compiled
def _items_with(events: Events, behaviors: Mask, newest: int, marks: Ints) -> ItemLists:
    offsets = np.zeros(len(events.offsets), np.int64)
    out, size = np.empty(len(events.item), np.int32), 0
    for row in range(len(offsets) - 1):
        end = events.offsets[row + 1]
        for e in range(max(events.offsets[row], end - newest), end):
            item = events.item[e]
            if behaviors[row, events.behavior[e]] and not marks[item]:
                out[size], marks[item] = item, 1
                size += 1
        unmark(marks, out[offsets[row] : size])
        offsets[row + 1] = size
    return ItemLists(offsets, out[:size])
