"""BCIPM (Yan et al., 2024), also called BIPN: a gated preference for each behaviour on an item."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spectrarec.arrays import Ints, rows_of
from spectrarec.data.events import EventLog
from spectrarec.data.matrices import interactions
from spectrarec.models.graph.base import GraphRecommender
from spectrarec.models.graph.network import GraphNetwork, Step
from spectrarec.models.graph.options import GraphOptions
from spectrarec.models.graph.propagation import Graph, rows_at
from spectrarec.options import option
from spectrarec.training.losses import dot
from spectrarec.training.sampling import UnseenSampler


class BCIPMOptions(GraphOptions):
    DEFAULTS: ClassVar[dict[str, Any]] = {
        "layers": 2,
        "epochs": 20,
        "patience": 2,
        "batch_size": 8192,
        "learning_rate": 2e-3,
        "deviation": 0.012,
        "negative_pool": "unvisited",
    }

    beta: float = option(0.4, "The pointwise loss's share.", ge=0, lt=1, tune=(0.2, 0.3, 0.4, 0.5))
    l2: float = option(1e-4, "Penalty on the tables' norms.", ge=0, tune=(1e-4, 1e-3))


class BCIPMNetwork(GraphNetwork[BCIPMOptions]):
    """The score is a sum of two dot products, so the final vectors are twice `dim` wide."""

    def __init__(self, options: BCIPMOptions, log: EventLog) -> None:
        super().__init__(options, log)
        dim, behaviors = options.dim, len(log.behaviors)
        self.codes = nn.Parameter(torch.eye(behaviors))
        self.gates = nn.Linear(2 * dim + behaviors, 2 * dim, bias=False)
        self.content = nn.Linear(2 * dim + behaviors, dim, bias=False)

    def connect(self, log: EventLog) -> None:
        self.log, self.purchases = log, interactions(log, log.target_index)
        self.everything = Graph(interactions(log), self.embedding.device)
        self.bought = Graph(self.purchases, self.embedding.device)
        self.unvisited = UnseenSampler(interactions(log))

    def spread(self, graph: Graph, start: Tensor, nodes: Ints | None = None) -> Tensor:
        weights = [1] + [1 + 1 / layer for layer in range(1, self.options.layers + 1)]
        return graph.propagate(start, weights, unit_rows=True, nodes=nodes)

    def preference(
        self, shared: Tensor, user: Ints, item: Ints, behavior: Ints
    ) -> tuple[Tensor, Tensor]:
        """h(u, i, b), and the item's vector."""
        users, items = (
            shared.index_select(0, self.on_device(n)) for n in (user, self.users + item)
        )
        codes = self.codes.index_select(0, self.on_device(behavior.astype(np.int64)))
        reset, update = self.gates(torch.cat([users, items, codes], 1)).sigmoid().chunk(2, 1)
        return update * self.content(torch.cat([reset * users, items, codes], 1)).tanh(), items

    def final(self, shared: Tensor, nodes: Ints | None, user_ids: Ints) -> Tensor:
        own = rows_at(shared, nodes)
        both = own + self.spread(self.bought, shared, nodes)
        purchases = self.purchases[user_ids]
        counts = np.diff(purchases.indptr)
        row, target = rows_of(counts), np.full(purchases.nnz, self.log.target_index)
        liked, _ = self.preference(shared, user_ids[row], purchases.indices, target)
        summed = own.new_zeros(len(user_ids), own.shape[1]).index_add(0, self.on_device(row), liked)
        mix = self.on_device(1 / np.maximum(counts, 1))[:, None].to(own.dtype)
        users = torch.cat([(1 - mix) * summed, mix * both[: len(user_ids)]], 1)
        return torch.cat([users, torch.cat([own, both], 1)[len(user_ids) :]])

    def forward(self, nodes: Ints | None = None) -> Tensor:
        vectors = self.final(
            self.spread(self.everything, self.embedding), None, np.arange(self.users)
        )
        return rows_at(vectors, nodes)

    def step(self, batch: Step) -> tuple[Tensor, Tensor]:
        """Beside its purchases, a step samples as many events of any behaviour."""
        options, history = self.options, self.log.history
        shared = self.spread(self.everything, self.embedding)
        events = batch.rng.integers(len(self.log), size=len(batch.users))
        user, item, truth = self.with_negatives(
            history.row[events], history.item[events], self.unvisited, batch.rng
        )
        liked, items = self.preference(
            shared, user, item, np.resize(history.behavior[events], len(user))
        )
        pointwise = functional.binary_cross_entropy_with_logits(dot(liked, items), truth)
        loss = (options.beta * pointwise + options.l2 * self.table_norms()) / (1 - options.beta)
        return self.final(shared, batch.nodes, np.unique(batch.user_ids)), loss


class BCIPM(GraphRecommender[BCIPMOptions]):
    """Behaviour-contextualised item preferences on a graph."""

    name = "bcipm"
    options_type = BCIPMOptions
    network_type = BCIPMNetwork
