"""Counts over a log's events: who bought what, and what sells now."""

import numpy as np

from spectrarec.arrays import Floats, Ints, Mask
from spectrarec.data.histories import Events
from spectrarec.jit import compiled

# In what sells now, a purchase counts half once this share of all, or this many, have followed it.
_HALF_LIFE_SHARE, _HALF_LIFE_PURCHASES = 0.03, 2000
_HALF_LIFE_SPAN = 0.2  # in a small shop, after this share of the log at the latest


def purchase_weights(ages: Ints, span: int, shortest: int) -> Floats:
    """How much each purchase counts now, with a half-life of at least `shortest`."""
    later = min(max(int(_HALF_LIFE_SHARE * len(ages)), _HALF_LIFE_PURCHASES), len(ages) - 1)
    half_life = max(min(np.partition(ages, later)[later], _HALF_LIFE_SPAN * span), shortest)
    weights: Floats = np.exp2(-ages / half_life)
    return weights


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
def linked_items(events: Events, items: int) -> Mask:
    linked = np.zeros(items, np.bool_)
    for user in range(len(events.offsets) - 1):
        for e in range(events.offsets[user] + 1, events.offsets[user + 1]):
            if events.item[e] != events.item[e - 1]:
                linked[events.item[e]] = linked[events.item[e - 1]] = True
    return linked
