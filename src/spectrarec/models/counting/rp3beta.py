"""Item neighbours by a random walk from item to user to item (Paudel and others, 2016)."""

import numpy as np

from spectrarec.arrays import Floats
from spectrarec.data.events import EventLog
from spectrarec.models.counting.neighbors import NeighborOptions, NeighborRecommender
from spectrarec.models.similarity.nearest import Similarities
from spectrarec.models.similarity.weights import item_degrees, touches
from spectrarec.options import option
from spectrarec.pipeline.constraints import Constraints
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.lists import scale, transposed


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

    def degrees(self, shard: EventLog) -> Floats:
        return item_degrees(shard, touches)

    def similarities(self, shard: EventLog, degrees: Floats) -> Similarities:
        edges, users = touches(shard), np.maximum(degrees, 1).astype(np.float32)
        anyone = np.ones(len(shard.users), np.float32)
        to_users = scale(transposed(edges, len(users)), users**-self.options.alpha, anyone)
        each_item = 1 / np.maximum(edges.lengths, 1).astype(np.float32)
        return Similarities.of(to_users, scale(edges, each_item, users**-self.options.beta))

    def candidates(self, context: Context, constraints: Constraints) -> None:
        """They would be `itemknn`'s again, so it only describes the others."""

    def phrase(self, item: str) -> str:
        return f"also chosen by people who chose {item}"
