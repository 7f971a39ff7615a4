"""Which events show interest in an item, which count against it, and which say nothing."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from spectrarec.arrays import Ints, Mask
from spectrarec.data.behaviors import kind_of
from spectrarec.data.histories import EARLIEST, Events
from spectrarec.jit import compiled

_NEGATIVE = ("dislike", "refund", "removal")
# A fresh event of one of these kinds is understood even by a model whose log had none.
_ALWAYS_UNDERSTOOD = ("view", "cart", *_NEGATIVE)


class Feedback(NamedTuple):
    """Each field is [names]: a log's behaviours, and then the kinds that it lacks."""

    names: tuple[str, ...]
    kinds: tuple[str | None, ...]  # the target's is "buy", whatever its name
    interest: Mask  # all but negatives and impressions
    negative: Mask
    removal: Mask
    read_as: Ints  # the log's behaviour that a model takes an event of interest for

    def of_kind(self, *kinds: str) -> Mask:
        return np.array([kind in kinds for kind in self.kinds])


@lru_cache(maxsize=64)
def feedback_of(behaviors: tuple[str, ...]) -> Feedback:
    """`behaviors` are a log's: the commonest first, and the target last."""
    own = (*map(kind_of, behaviors[:-1]), "buy")
    lacking = tuple(kind for kind in _ALWAYS_UNDERSTOOD if kind not in {*own, *behaviors})
    kinds = own + lacking
    negative = np.array([kind in _NEGATIVE for kind in kinds])
    interest = ~negative & [kind != "impression" for kind in kinds]
    # A view is like the commonest behaviour, and a cart like the rarest before the target.
    funnel = np.flatnonzero(interest[: len(own)])
    like = {"view": funnel[0], "cart": funnel[max(len(funnel) - 2, 0)]}
    read_as = np.array([*range(len(own)), *(like.get(kind, 0) for kind in lacking)], np.int16)
    removal = np.array([kind == "removal" for kind in kinds])
    return Feedback(behaviors + lacking, kinds, interest, negative, removal, read_as)


@compiled
def rejections(
    events: Events, interest: Mask, negative: Mask, removal: Mask, target: int, marks: Ints
) -> tuple[Mask, Mask]:
    """Each [events]: the negatives that stand, and the events on an item that has one.

    A later purchase overrules a dislike or a return. Any later interest overrules a removal, and
    so does a purchase at the same time.
    """
    stands, rejected = np.zeros(len(events.item), np.bool_), np.zeros(len(events.item), np.bool_)
    for row in range(len(events.offsets) - 1):
        first, last = events.offsets[row], events.offsets[row + 1]
        lines = 0  # one for each item with a negative event, numbered from 1
        for e in range(first, last):
            if negative[events.behavior[e]] and not marks[events.item[e]]:
                lines += 1
                marks[events.item[e]] = lines
        if not lines:
            continue
        touched, bought = np.full(lines + 1, EARLIEST), np.full(lines + 1, EARLIEST)
        for e in range(first, last):
            if interest[events.behavior[e]]:
                touched[marks[events.item[e]]] = events.time[e]
            if events.behavior[e] == target:
                bought[marks[events.item[e]]] = events.time[e]
        standing = np.zeros(lines + 1, np.bool_)
        for e in range(first, last):
            line, time = marks[events.item[e]], events.time[e]
            if removal[events.behavior[e]]:
                stands[e] = touched[line] <= time and bought[line] < time
            elif negative[events.behavior[e]]:
                stands[e] = bought[line] <= time
            standing[line] |= stands[e]
        for e in range(first, last):
            rejected[e] = standing[marks[events.item[e]]]
        for e in range(first, last):
            marks[events.item[e]] = 0
    return stands, rejected
