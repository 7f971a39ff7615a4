"""Item neighbours by BM25, with items as the documents and users as their words."""

from typing import TYPE_CHECKING

import numpy as np

from spectrarec.arrays import rows_of
from spectrarec.data.events import EventLog
from spectrarec.models.counting.neighbors import NeighborOptions, NeighborRecommender
from spectrarec.models.counting.weights import interest
from spectrarec.options import option

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class ItemKNNOptions(NeighborOptions):
    k1: float = option(1.2, "BM25's saturation.", gt=0, tune=(1.2, 10.0, 100.0))
    b: float = option(
        0.75, "BM25's penalty on busy items.", ge=0, le=1, tune=(0.25, 0.5, 0.75, 1.0)
    )


class ItemKNN(NeighborRecommender[ItemKNNOptions]):
    """Items that share users with the user's own, over all behaviours."""

    name = "itemknn"
    options_type = ItemKNNOptions

    def factors(self, log: EventLog) -> "tuple[csr_array, csr_array]":
        weights, k1, b = interest(log), self.options.k1, self.options.b
        touched = np.diff(weights.indptr)
        rarity = np.log1p(np.count_nonzero(log.item_events) / (1 + touched))[rows_of(touched)]
        length = np.bincount(weights.indices, weights.data, weights.shape[1])
        damping = k1 * (1 - b + b * length / length[length > 0].mean())[weights.indices]
        weights.data = (rarity * weights.data * (k1 + 1) / (weights.data + damping)).astype(
            np.float32
        )
        return weights.T.tocsr(), weights

    def phrase(self, item: str) -> str:
        return f"also chosen by people who chose {item}"
