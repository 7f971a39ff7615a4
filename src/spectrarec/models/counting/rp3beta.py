"""Item neighbours by a random walk from item to user to item (Paudel and others, 2016)."""

from typing import TYPE_CHECKING

import numpy as np

from spectrarec.arrays import rows_of
from spectrarec.data.events import EventLog
from spectrarec.models.counting.neighbors import NeighborOptions, NeighborRecommender
from spectrarec.options import option
from spectrarec.pipeline.constraints import Constraints
from spectrarec.pipeline.context import Context

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class RP3BetaOptions(NeighborOptions):
    alpha: float = option(
        0.8, "The penalty on a busy item that a walk starts from.", ge=0, le=2, tune=(0.5, 0.8, 1.0)
    )
    beta: float = option(
        0.3, "The penalty on a busy item that it ends at.", ge=0, le=2, tune=(0.0, 0.3, 0.6)
    )


class RP3Beta(NeighborRecommender[RP3BetaOptions]):
    """Items that a short walk over all behaviours reaches from the user's own."""

    name = "rp3beta"
    options_type = RP3BetaOptions

    def factors(self, log: EventLog) -> "tuple[csr_array, csr_array]":
        edges = log.matrix()
        users = np.bincount(edges.indices).astype(np.float32)[edges.indices]  # of an edge's item
        items = np.diff(edges.indptr)  # of each user
        edges.data = users**-self.options.alpha
        to_users = edges.T.tocsr()
        edges.data = users**-self.options.beta / items[rows_of(items)]
        return to_users, edges

    def candidates(self, context: Context, constraints: Constraints) -> None:
        """They would be `itemknn`'s again, so it only describes the others."""

    def phrase(self, item: str) -> str:
        return f"also chosen by people who chose {item}"
