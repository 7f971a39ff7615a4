"""A small network that gives the log odds of an event."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from spectrarec.arrays import Floats
from spectrarec.pipeline.ranker import CLIP


def log_odds(weights: Mapping[str, Any], features: Any) -> Any:
    """From [examples, features]. Training gives torch's tensors, and answering NumPy's arrays."""
    inputs = ((features - weights["center"]) * weights["scale"]).clip(-CLIP, CLIP)
    hidden = (inputs @ weights["first"] + weights["first_bias"]).clip(min=0)
    hidden = (hidden @ weights["second"] + weights["second_bias"]).clip(min=0)
    return hidden @ weights["head"] + inputs @ weights["linear"] + weights["bias"]


def sigmoid(odds: Floats) -> Floats:
    chances: Floats = np.exp(-np.logaddexp(0, -odds.astype(np.float64)))
    return chances
