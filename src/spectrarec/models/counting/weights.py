"""How much an event counts, by its behaviour and its age."""

import numpy as np
from scipy.sparse import csr_array

from spectrarec.arrays import Floats
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Histories
from spectrarec.options import Options, option

NEWEST_EVENTS = 500  # per user: counting pairs is quadratic, and a bot would stall it


class DecayOptions(Options):
    decay: float = option(
        0.5,
        "An event counts 1 / (1 + later moments) to this power.",
        ge=0,
        tune=(0.0, 0.5, 1.0, 2.0),
    )


def event_weights(log: EventLog, history: Histories, decay: float) -> Floats:
    recency = (1 + history.moments_after).astype(np.float32) ** -decay
    weights: Floats = recency * _behavior_weights(log)[history.behavior]
    return weights


def _behavior_weights(log: EventLog) -> Floats:
    """A target event counts as two others."""
    return np.array([1] * log.target_index + [2], np.float32)


def interest(log: EventLog) -> csr_array:
    """Users by items: the summed weights of the behaviours that the pair has."""
    parts = [weight * log.matrix(b) for b, weight in enumerate(_behavior_weights(log))]
    return sum(parts[1:], parts[0])
