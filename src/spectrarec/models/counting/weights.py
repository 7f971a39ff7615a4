"""How much an event counts, by its behaviour and its age."""

from typing import TYPE_CHECKING

import numpy as np

from spectrarec.arrays import Ints, Number, inverse_root, rows_of
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Events
from spectrarec.jit import compiled
from spectrarec.options import Options, option
from spectrarec.pipeline.lists import ScoredLists, allocate, trimmed

if TYPE_CHECKING:
    from scipy.sparse import csr_array

NEWEST_EVENTS = 500  # per user: counting pairs is quadratic, and a bot would stall it
_TARGET_WEIGHT = 2  # any other behaviour's is 1


class DecayOptions(Options):
    decay: float = option(
        0.5,
        "An event counts 1 / (1 + later moments) to this power.",
        ge=0,
        tune=(0.0, 0.5, 1.0, 2.0),
    )


def interest(log: EventLog) -> "csr_array":
    """[users, items]: the summed weights of the behaviours that the pair has."""
    return sum(
        map(log.matrix, range(log.target_index)), _TARGET_WEIGHT * log.matrix(log.target_index)
    )


def normalized(edges: "csr_array") -> "csr_array":
    """[users, items]: each edge divided by the roots of the degrees of its two ends."""
    user_scale, item_scale = inverse_root(edges.sum(axis=1)), inverse_root(edges.sum(axis=0))
    values = edges.data * user_scale[rows_of(np.diff(edges.indptr))] * item_scale[edges.indices]
    return type(edges)((values, edges.indices, edges.indptr), edges.shape)


def from_csr(matrix: "csr_array") -> ScoredLists:
    return ScoredLists.of(matrix.indptr, matrix.indices, matrix.data)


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
