"""How much an event counts, by its behaviour and its age."""

from collections.abc import Callable

import numpy as np

from spectrarec.arrays import Floats, Ints, Number, inverse_root
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Events
from spectrarec.jit import compiled, item_marks
from spectrarec.options import Options, option
from spectrarec.pipeline.lists import (
    ScoredLists,
    allocate,
    column_sums,
    scale,
    trimmed,
    unmark,
    weighted_sums,
)

NEWEST_EVENTS = 500  # per user: counting pairs is quadratic, and a bot would stall it
_TARGET_WEIGHT = 2  # any other behaviour's is 1


class DecayOptions(Options):
    decay: float = option(
        0.5,
        "An event counts 1 / (1 + later moments) to this power.",
        ge=0,
        tune=(0.0, 0.5, 1.0, 2.0),
    )


def interest(log: EventLog, newest: int = NEWEST_EVENTS) -> ScoredLists:
    """[users, items]: the summed weights of the behaviours that the pair has."""
    return _edges(log, 1, _TARGET_WEIGHT, newest)


def purchases(log: EventLog) -> ScoredLists:
    """[users, items]: 1 where the user bought the item."""
    return _edges(log, 0, 1, NEWEST_EVENTS)


def touches(log: EventLog) -> ScoredLists:
    """[users, items]: 1 where the pair has any event."""
    edges = interest(log)
    edges.score[:] = 1
    return edges


def item_degrees(shard: EventLog, edges_of: Callable[[EventLog], ScoredLists]) -> Floats:
    """[items]: the sum of each item's edges."""
    return column_sums(edges_of(shard), len(shard.items))


def normalized_edges(edges: ScoredLists, degrees: Floats) -> ScoredLists:
    """In place: each divided by the roots of its user's degree, and of its item's in `degrees`."""
    user_degrees = weighted_sums(edges, np.ones((len(degrees), 1), np.float32))[:, 0]
    return scale(edges, inverse_root(user_degrees), inverse_root(degrees))


def _edges(log: EventLog, other: float, target: float, newest: int) -> ScoredLists:
    weights = np.array([*[other] * log.target_index, target], np.float32)
    items = len(log.items)
    return _weighted_pairs(log.history.arrays, weights, newest, items, item_marks(items))


@compiled
def _weighted_pairs(
    events: Events, weights: Floats, newest: int, items: int, marks: Ints
) -> ScoredLists:
    """From each row's `newest` events. Each of the [behaviours] `weights` counts once in a pair."""
    out, size = allocate(len(events.offsets) - 1, len(events.item)), 0
    last_user = np.zeros((items, len(weights)), np.int32)  # numbered from 1
    for user in range(1, len(events.offsets)):
        start, end = size, events.offsets[user]
        for e in range(max(events.offsets[user - 1], end - newest), end):
            item, behavior = events.item[e], events.behavior[e]
            if weights[behavior] and last_user[item, behavior] != user:
                last_user[item, behavior] = user
                if not marks[item]:
                    out.item[size], out.score[size] = item, 0
                    size += 1
                    marks[item] = size - start
                out.score[start + marks[item] - 1] += weights[behavior]
        unmark(marks, out.item[start:size])
        out.offsets[user] = size
    return trimmed(out)


@compiled
def event_weight(behavior: int, moments_after: int, target: int, decay: float) -> Number:
    recency = (
        np.float32(1 + moments_after) ** np.float32(-decay) if moments_after else np.float32(1)
    )
    return recency * np.float32(_TARGET_WEIGHT if behavior == target else 1)


@compiled
def weighted_events(
    events: Events, moments_after: Ints, target: int, decay: float, newest: int
) -> ScoredLists:
    """The item and the weight of each row's `newest` events. An item may occur several times."""
    out, size = allocate(len(events.offsets) - 1, len(events.item)), 0
    for row in range(len(events.offsets) - 1):
        end = events.offsets[row + 1]
        for e in range(max(events.offsets[row], end - newest), end):
            out.item[size] = events.item[e]
            out.score[size] = event_weight(events.behavior[e], moments_after[e], target, decay)
            size += 1
        out.offsets[row + 1] = size
    return trimmed(out)
