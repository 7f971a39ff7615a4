"""Negative feedback, for every model: a rejected item and its neighbours come last in a list."""

import numpy as np

from spectrarec.arrays import Ints, Mask
from spectrarec.data.histories import Events, Histories
from spectrarec.jit import compiled
from spectrarec.pipeline.lists import (
    ItemLists,
    ScoredLists,
    allocate,
    scores_of,
    trimmed,
    union,
    unmark,
)

DEMOTED_NEIGHBORS = 20


def demoted_items(
    rejected: Histories, history: Histories, neighbors: ScoredLists, marks: Ints
) -> ScoredLists:
    """Each row's rejected items, and those nearer to one of them than to any item in `history`.

    Scores are from 0, for a rejected item, to below 1 for the most distant.
    """
    return _demoted(rejected.arrays, history.arrays, neighbors, marks)


def with_sold_out(
    demoted: ScoredLists | None, given: ItemLists, in_stock: Mask, marks: Ints
) -> ScoredLists | None:
    """Adds those of the `given` items that are not in stock, with the lowest score."""
    if not np.count_nonzero(gone := ~in_stock[given.item]):
        return demoted
    sold_out = given.scored(-1).select(gone)
    if demoted is None:
        return sold_out
    both = union(demoted.items, sold_out.items, marks)
    scores = np.where(in_stock[both.item], scores_of(both, demoted, marks), np.float32(-1))
    return ScoredLists(*both, scores)


@compiled
def _demoted(rejected: Events, history: Events, neighbors: ScoredLists, marks: Ints) -> ScoredLists:
    out = allocate(len(rejected.offsets) - 1, (DEMOTED_NEIGHBORS + 1) * len(rejected.item))
    against, size = marks.view(np.float32), 0  # [items]: the highest similarity to a rejected one
    for row in range(len(out.offsets) - 1):
        start = size
        for own in rejected.item[rejected.offsets[row] : rejected.offsets[row + 1]]:
            first = neighbors.offsets[own]
            for n in range(first - 1, min(first + DEMOTED_NEIGHBORS, neighbors.offsets[own + 1])):
                item = own if n < first else neighbors.item[n]
                out.item[size] = item
                size += against[item] == 0
                against[item] = max(against[item], np.inf if n < first else neighbors.score[n])
        for e in range(history.offsets[row], history.offsets[row + 1] if size > start else 0):
            own = history.item[e]
            against[own] = 0
            for n in range(neighbors.offsets[own], neighbors.offsets[own + 1]):
                if neighbors.score[n] > against[neighbors.item[n]]:
                    against[neighbors.item[n]] = 0
        found, size = out.item[start:size], start
        for item in found:
            if against[item]:
                out.item[size], out.score[size] = item, 1 / (2 + against[item])
                size += 1
        unmark(marks, out.item[start:size])
        out.offsets[row + 1] = size
    return trimmed(out)
