"""Accuracy of one list, from where it hits. The formulas are stated in docs/evaluation.md."""

import numpy as np

from spectrarec.arrays import Floats, Ints, Mask


def per_user(hits: Mask, targets: Ints, k: int) -> dict[str, Floats]:
    """Each metric at K for each row of `hits`, whose user has `targets` held-out items."""
    hits = hits[:, :k]
    ranks = np.arange(1, hits.shape[1] + 1)
    found = hits.sum(1)
    possible = np.minimum(targets, k)
    ideal = np.cumsum(1 / np.log2(np.arange(2, possible.max(initial=1) + 2)))
    return {
        "hit_rate": (found > 0).astype(float),
        "recall": found / targets,
        "precision": found / k,
        "ndcg": hits @ (1 / np.log2(ranks + 1)) / ideal[possible - 1],
        "mrr": (found > 0) / (hits.argmax(1) + 1),
        "map": (hits * hits.cumsum(1)) @ (1 / ranks) / possible,
    }
