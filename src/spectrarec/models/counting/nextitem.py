"""Item neighbours by what people touch next."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from spectrarec.arrays import inverse_root
from spectrarec.data.events import EventLog
from spectrarec.models.counting.neighbors import NeighborOptions, NeighborRecommender
from spectrarec.options import option

if TYPE_CHECKING:
    from scipy.sparse import csr_array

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

    def factors(self, log: EventLog) -> "tuple[csr_array, csr_array]":
        from scipy.sparse import csr_array, diags_array  # answering does without SciPy

        history, items = log.history.without_repeats(), len(log.items)
        steps = csr_array((items, items), dtype=np.float32)
        for lag in range(1, self.options.reach + 1):
            first = np.flatnonzero(history.events_after >= lag)
            moments = history.moments_after[first] - history.moments_after[first + lag]
            weight = np.maximum(moments, 1).astype(np.float32) ** -0.7
            ends = history.item[first], history.item[first + lag]
            steps += csr_array((weight, ends), (items, items))
        scale = diags_array(inverse_root(np.bincount(history.item, minlength=items) + 5)).tocsr()
        return scale, (steps + _BACKWARD_WEIGHT * steps.T) @ scale

    def phrase(self, item: str) -> str:
        return f"chosen by others around the same time as {item}"
