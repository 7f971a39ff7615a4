"""Which of a user's items is a fair reason for listing its neighbour.

Best-sellers share buyers with everything, and so do the items of people who buy everything. So a
pair is named only if it has clearly more users in common than chance would give it.
"""

from typing import NamedTuple

import numpy as np

from spectrarec.arrays import Floats, Ints
from spectrarec.data.events import EventLog
from spectrarec.data.matrices import interactions
from spectrarec.jit import compiled
from spectrarec.pipeline.lists import ItemLists, ScoredLists, mark, row_of, unmark

_LEAST_LIFT = 2.0
_LEAST_DEVIATIONS = 4.0
_TRIED = 3  # of the items that add most to an entry's score


class ItemUsers(NamedTuple):
    users: ItemLists  # a row per item, of its users in ascending order
    share: Floats  # [users]: their share of all pairs of a user and an item

    @staticmethod
    def of(log: EventLog, buyers: bool) -> ItemUsers:
        edges = interactions(log, log.target_index) if buyers else interactions(log)
        by_item = edges.tocsc()
        users = ItemLists(by_item.indptr.astype(np.int64), by_item.indices.astype(np.int32))
        return ItemUsers(users, np.diff(edges.indptr) / max(edges.nnz, 1))


@compiled
def _associated(audiences: ItemUsers, first: int, second: int) -> bool:
    few, many = row_of(audiences.users, first), row_of(audiences.users, second)
    if len(few) > len(many):
        few, many = many, few
    shared, expected, n = 0, 0.0, 0
    for user in few:
        while n < len(many) and many[n] < user:
            n += 1
        shared += n < len(many) and many[n] == user
        expected += 1 - np.exp(-audiences.share[user] * len(many))
    # The user who is told is one of them, or is about to be: one shared user shows nothing.
    least = max(_LEAST_LIFT * expected, expected + _LEAST_DEVIATIONS * np.sqrt(expected), 2)
    return bool(shared >= least)


@compiled
def telling_anchors(
    events: ScoredLists, neighbors: ScoredLists, audiences: ItemUsers, lists: ItemLists, marks: Ints
) -> Ints:
    """[entries]: of the items in `events` that add most to the entry's score, the first that is
    associated with it; or -1."""
    best = np.full((len(lists.item), _TRIED + 1), -1)
    strengths = np.zeros((len(lists.item), _TRIED + 1), np.float32)
    for row in range(len(lists.offsets) - 1):
        mark(marks, lists, row)
        for e in range(events.offsets[row], events.offsets[row + 1]):
            own = events.item[e]
            for n in range(neighbors.offsets[own], neighbors.offsets[own + 1]):
                if marks[neighbors.item[n]]:
                    entry = lists.offsets[row] + marks[neighbors.item[n]] - 1
                    strength, place = events.score[e] * neighbors.score[n], _TRIED
                    while place and strength >= strengths[entry, place - 1]:
                        best[entry, place] = best[entry, place - 1]
                        strengths[entry, place] = strengths[entry, place - 1]
                        place -= 1
                    best[entry, place], strengths[entry, place] = own, strength
        unmark(marks, row_of(lists, row))
    anchors = np.full(len(lists.item), -1)
    for entry, item in enumerate(lists.item):
        for own in best[entry, :_TRIED]:
            if own >= 0 and _associated(audiences, own, item):
                anchors[entry] = own
                break
    return anchors
