"""Best-sellers: the same list for everyone."""

import numpy as np

from spectrarec.arrays import Floats
from spectrarec.models.base import Recommender
from spectrarec.options import Options
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.lists import ItemLists
from spectrarec.pipeline.selection import Scores, first_allowed


class Popular(Recommender[Options]):
    """Items by their number of buyers."""

    name = "popular"

    def memory_per_row(self, k: int) -> int:
        return 2 * k

    def score(self, context: Context) -> Scores:
        log = self.log
        return first_allowed(log.best_sellers, log.popularity, context.constraints, context.caps)

    def features(self, context: Context, candidates: ItemLists, out: Floats) -> None:
        out[0] = np.arcsinh(1000 * self.log.popularity[candidates.item])
