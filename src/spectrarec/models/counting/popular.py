"""Best-sellers: the same list for everyone."""

import numpy as np

from spectrarec.arrays import Ints
from spectrarec.models.base import Recommender
from spectrarec.options import Options
from spectrarec.ranking.query import Query
from spectrarec.ranking.topk import Scores, in_one_order


class Popular(Recommender[Options]):
    """Items by their number of buyers."""

    name = "popular"

    def cells(self, query: Query) -> Ints:
        return np.minimum(query.history.lengths, len(self.log.items)) + query.filters.k

    def score(self, query: Query) -> Scores:
        return in_one_order(self.log.best_sellers, self.log.popularity, query)
