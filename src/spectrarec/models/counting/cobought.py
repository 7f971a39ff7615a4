"""Item neighbours by the buyers that they share."""

from typing import TYPE_CHECKING

from spectrarec.data.events import EventLog
from spectrarec.models.counting.neighbors import NeighborOptions, NeighborRecommender
from spectrarec.models.counting.weights import normalized
from spectrarec.pipeline.reasons import is_purchase

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class CoBought(NeighborRecommender[NeighborOptions]):
    """Items bought by the buyers of the user's own."""

    name = "cobought"
    of_buyers = True

    def factors(self, log: EventLog) -> "tuple[csr_array, csr_array]":
        purchases = normalized(log.matrix(log.target_index))
        return purchases.T.tocsr(), purchases

    def phrase(self, item: str) -> str:
        if is_purchase(self.log):
            return f"bought by buyers of {item}"
        if self.log.target == "like":
            return f"liked by people who liked {item}"
        return f"people with a {self.log.target!r} event on {item} have one on this too"
