"""A low-rank filter of the user-item graph: similarity that reaches beyond shared users."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spectrarec.data.events import EventLog
from spectrarec.models.contract import Opinion
from spectrarec.models.counting.weights import NEWEST_EVENTS, DecayOptions, event_weights, interest
from spectrarec.models.graph.propagation import Sparse, normalized
from spectrarec.models.vectors import ItemTable, VectorOpinion, VectorRecommender
from spectrarec.options import option
from spectrarec.ranking.query import Query

_ITERATIONS = 4


class SVDOptions(DecayOptions):
    dim: int = option(128, "The number of singular vectors.", ge=1, tune=(32, 64, 128, 256))


class SVD(VectorRecommender[SVDOptions]):
    """The leading singular vectors of the degree-normalised graph of all behaviours."""

    name = "svd"
    options_type = SVDOptions

    def observe(self, log: EventLog) -> None:
        super().observe(log)
        edges = normalized(interest(log))
        of_users, of_items = Sparse(edges, self.device), Sparse(edges.T.tocsr(), self.device)
        # Subspace iteration, from a fixed start.
        start = np.random.default_rng(0).standard_normal(
            (len(log.items), self.options.dim), np.float32
        )
        basis = torch.as_tensor(start, device=self.device)
        for _ in range(_ITERATIONS):
            basis = _orthonormal(of_items @ (of_users @ (of_items @ (of_users @ basis))))
        vectors = functional.normalize(of_items @ (of_users @ basis))
        # Longer vectors for items that sell, so that a dot product leans towards them.
        pull = torch.as_tensor((1 + log.buyers) ** 0.1, dtype=torch.float32, device=self.device)
        self.items = ItemTable(vectors * pull[:, None], log.best_sellers)

    def state(self) -> dict[str, Tensor]:
        return {"items": self.items.rows}

    def restore(self, log: EventLog, state: Mapping[str, Tensor]) -> None:
        self._log, self.items = log, ItemTable(state["items"].to(self.device), log.best_sellers)

    def user_vectors(self, query: Query) -> Tensor:
        history = query.past.newest(NEWEST_EVENTS)
        return self.items.profiles(history, event_weights(self.log, history, self.options.decay))

    def consult(self, query: Query) -> Opinion:
        """Beside the user's vector: one per behaviour, and one for the latest events."""
        history = query.past.newest(NEWEST_EVENTS)
        weights = [event_weights(self.log, history, self.options.decay)]
        weights += [history.behavior == b for b in range(len(self.log.behaviors))]
        if self.log.timed:
            weights.append((1.0 + history.moments_after) ** -2)
        probes = [self.items.profiles(history, weight) for weight in weights]
        return VectorOpinion(self, query, functional.normalize(torch.stack(probes, 1), dim=2))


def _orthonormal(columns: Tensor) -> Tensor:
    """Through the small Gram matrix, which is faster than QR and bears dependent columns."""
    values, vectors = torch.linalg.eigh((columns.T @ columns).double())
    scale = torch.where(values > 1e-6 * values.max(), values.rsqrt(), 0)
    basis: Tensor = columns @ (vectors * scale).float()
    return basis
