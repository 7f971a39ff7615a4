"""Item neighbours by what people touch next."""

from typing import Any, ClassVar

import numpy as np

from spectrarec.arrays import Floats, Ints, inverse_root
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Events, is_repeated
from spectrarec.jit import compiled, item_marks, prefetch
from spectrarec.models.counting.neighbors import NeighborOptions, NeighborRecommender
from spectrarec.models.similarity.nearest import Similarities
from spectrarec.models.similarity.weights import NEWEST_EVENTS
from spectrarec.options import option
from spectrarec.pipeline.lists import (
    ItemLists,
    ScoredLists,
    allocate,
    grouped,
    scale,
    trimmed,
    unmark,
)

_GAP = -1  # stands between two users' events, in place of an item
_BACKWARD_WEIGHT = 0.4


class NextItemOptions(NeighborOptions):
    DEFAULTS: ClassVar[dict[str, Any]] = {"decay": 1.0}

    reach: int = option(
        8, "How many events apart two items may be.", ge=1, le=500, tune=(2, 4, 8, 16)
    )


class NextItem(NeighborRecommender[NextItemOptions]):
    """Items that are touched soon after the user's latest ones or, less so, soon before."""

    name = "nextitem"
    options_type = NextItemOptions
    needs_time = True

    def degrees(self, shard: EventLog) -> Floats:
        items = _steps(shard.history.arrays, NEWEST_EVENTS)[:, 0]
        degrees = np.zeros(len(shard.items) + 1)  # the last is of the gaps
        np.add.at(degrees, items, 1.0)
        return degrees[:-1]

    def similarities(self, shard: EventLog, degrees: Floats) -> Similarities:
        (steps, positions), reach = _occurrences(shard), self.options.reach
        factors, items = inverse_root(degrees + 5), len(degrees)
        sizes = np.minimum(2 * reach * positions.lengths, items)
        weights = np.maximum(np.arange(reach + 1), 1).astype(np.float32) ** -0.7

        def rows(some: slice) -> ScoredLists:
            own = positions._replace(offsets=positions.offsets[some.start : some.stop + 1])
            near = _near(steps, own, weights, sizes[some].sum(), item_marks(items))
            return scale(near, factors[some], factors)

        return Similarities(sizes, rows)

    def phrase(self, item: str) -> str:
        return f"chosen by others around the same time as {item}"


def _occurrences(shard: EventLog) -> tuple[Ints, ItemLists]:
    """The steps of all users; and a row per item, of the positions of its own."""
    steps = _steps(shard.history.arrays, NEWEST_EVENTS)
    real = steps[:, 0] != _GAP
    positions = np.arange(len(steps), dtype=np.int32)[real]
    return steps, ItemLists(*grouped(steps[:, 0][real], positions, len(shard.items)))


@compiled
def _steps(events: Events, newest: int) -> Ints:
    """[steps, 2]: the item and the number of the moment of each user's `newest` distinct events.

    A gap stands before and after each user's.
    """
    steps = np.empty((len(events.item) + len(events.offsets), 2), np.int32)
    steps[0], size = _GAP, 1
    for user in range(len(events.offsets) - 1):
        end, moment = events.offsets[user + 1], 0
        first = max(events.offsets[user], end - newest)
        for e in range(first, end):
            if e > first and is_repeated(events, e):
                continue
            moment += e > first and events.time[e] != events.time[e - 1]
            steps[size, 0], steps[size, 1] = events.item[e], moment
            size += 1
        steps[size, 0] = _GAP
        size += 1
    return steps[:size]


@compiled
def _near(
    steps: Ints, positions: ItemLists, weights: Floats, entries: int, marks: Ints
) -> ScoredLists:
    """For each row's `positions`, the items around them. `weights` is [moments apart]."""
    out, size = allocate(len(positions.offsets) - 1, entries + 1), 0
    sums = marks.view(np.float32)  # every term is positive, so 0 means not yet reached
    for row in range(len(out.offsets) - 1):
        for entry in range(positions.offsets[row], positions.offsets[row + 1]):
            own = positions.item[entry]
            ahead = 2 * positions.item[min(entry + 6, len(positions.item) - 1)]
            for n in (ahead - 16, ahead, ahead + 16):
                prefetch(steps, n)
            for direction, share in ((1, np.float32(1)), (-1, np.float32(_BACKWARD_WEIGHT))):
                for lag in range(1, len(weights)):
                    other = np.uint32(own + direction * lag)
                    if steps[other, 0] == _GAP:
                        break
                    item = np.uint32(steps[other, 0])
                    out.item[size] = item
                    size += sums[item] == 0
                    sums[item] += share * weights[np.uint32(abs(steps[other, 1] - steps[own, 1]))]
        for entry in range(out.offsets[row], size):
            out.score[entry] = sums[out.item[entry]]
        unmark(marks, out.item[out.offsets[row] : size])
        out.offsets[row + 1] = size
    return trimmed(out)
