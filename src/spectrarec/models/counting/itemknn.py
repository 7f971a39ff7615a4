"""Item neighbours by BM25, with items as the documents and users as their words."""

import numpy as np

from spectrarec.arrays import Floats
from spectrarec.data.events import EventLog
from spectrarec.models.counting.neighbors import NeighborOptions, NeighborRecommender
from spectrarec.models.similarity.nearest import Similarities
from spectrarec.models.similarity.weights import interest, item_degrees
from spectrarec.options import option


class ItemKNNOptions(NeighborOptions):
    k1: float = option(1.2, "BM25's saturation.", gt=0, tune=(1.2, 10.0, 100.0))
    b: float = option(
        0.75, "BM25's penalty on busy items.", ge=0, le=1, tune=(0.25, 0.5, 0.75, 1.0)
    )


class ItemKNN(NeighborRecommender[ItemKNNOptions]):
    """Items that share users with the user's own, over all behaviours."""

    name = "itemknn"
    options_type = ItemKNNOptions

    def degrees(self, shard: EventLog) -> Floats:
        return item_degrees(shard, interest)

    def similarities(self, shard: EventLog, degrees: Floats) -> Similarities:
        edges, k1, b = interest(shard), self.options.k1, self.options.b
        rarity = np.log1p(np.count_nonzero(degrees) / (1 + edges.lengths)).astype(np.float32)
        damping = (k1 * (1 - b + b * degrees / degrees[degrees > 0].mean())).astype(np.float32)
        edges.score[:] /= edges.score + damping[edges.item]
        edges.score[:] *= np.repeat(rarity, edges.lengths)
        return Similarities.of_columns(edges, len(degrees))

    def phrase(self, item: str) -> str:
        return f"also chosen by people who chose {item}"
