"""Item neighbours by the buyers that they share."""

from spectrarec.arrays import Floats
from spectrarec.data.events import EventLog
from spectrarec.models.counting.neighbors import NeighborOptions, NeighborRecommender
from spectrarec.models.similarity.nearest import Similarities
from spectrarec.models.similarity.weights import item_degrees, normalized_edges, purchases
from spectrarec.pipeline.reasons import is_purchase


class CoBought(NeighborRecommender[NeighborOptions]):
    """Items bought by the buyers of the user's own."""

    name = "cobought"
    of_buyers = True

    def degrees(self, shard: EventLog) -> Floats:
        return item_degrees(shard, purchases)

    def similarities(self, shard: EventLog, degrees: Floats) -> Similarities:
        return Similarities.of_columns(normalized_edges(purchases(shard), degrees), len(degrees))

    def phrase(self, item: str) -> str:
        if is_purchase(self.log):
            return f"bought by buyers of {item}"
        if self.log.target == "like":
            return f"liked by people who liked {item}"
        return f"people with a {self.log.target!r} event on {item} have one on this too"
