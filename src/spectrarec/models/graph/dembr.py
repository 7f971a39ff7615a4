"""DeMBR (Zhang et al., 2025), a reconstruction: a memory of its own scores prunes noisy edges."""

from itertools import combinations
from typing import Any, ClassVar

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn import functional

from spectrarec.arrays import Ints
from spectrarec.data.events import EventLog
from spectrarec.data.matrices import by_behavior
from spectrarec.models.graph.base import GraphRecommender
from spectrarec.models.graph.network import GraphNetwork, Step
from spectrarec.models.graph.options import GraphOptions
from spectrarec.models.graph.propagation import neighbor_means, rows_at
from spectrarec.options import option
from spectrarec.training.losses import dot

_REAL_SHARE = 0.8
_STEPS_PER_UPDATE = 5
_UPDATES_KEPT = 8  # each halves the earlier ones, so those that are dropped weigh 0.4% in all
_EDGES_PER_BLOCK = 2048


class DeMBROptions(GraphOptions):
    DEFAULTS: ClassVar[dict[str, Any]] = {"batch_size": 8192, "learning_rate": 1e-2}

    pruning: float = option(0.3, "Edges that the memory scores lower go.", tune=(0.1, 0.3, 0.5))
    guidance: float = option(0.5, "Weight of the guidance.", ge=0, tune=(0.01, 0.1, 0.5, 1.0))


class DeMBRNetwork(GraphNetwork[DeMBROptions]):
    """The table holds the embeddings, and beside them a user's offset per auxiliary behaviour.

    The memory of [users, items] is never formed. It is the sum of its updates' factors.
    """

    per_node = ("embedding", "memory")
    memory: Tensor  # [nodes, updates x dim], the newest first
    steps: Tensor

    def __init__(self, options: DeMBROptions, log: EventLog) -> None:
        super().__init__(options, log, tables=(behaviors := len(log.behaviors)))
        self.real_weights = nn.Parameter(torch.ones(behaviors, 1, 1))
        self.memory_weights = nn.Parameter(torch.ones(behaviors - 1, 1, 1))
        self.register_buffer(
            "memory", torch.zeros(len(self.embedding), _UPDATES_KEPT * options.dim)
        )
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64))

    def connect(self, log: EventLog) -> None:
        self.edges = by_behavior(log)
        self._factored_at = self._pruned_at = -1

    def factors(self) -> tuple[Tensor, Tensor]:
        """Of users and of items: the memory is their product. It starts as all ones."""
        if (updates := int(self.steps) // _STEPS_PER_UPDATE) != self._factored_at:
            halves = 0.5 ** (1 + np.arange(_UPDATES_KEPT).repeat(self.options.dim))
            users, items = self.sides(functional.pad(self.memory, (0, 1), value=1))
            users.mul_(self.on_device(np.append(halves, 0.5**updates)).to(users.dtype))
            self._factors, self._grams = (users, items), (users.T @ users, items.T @ items)
            self._factored_at = updates
        return self._factors

    def start_epoch(self) -> None:
        self.prune()

    def prune(self) -> None:
        """Leave out the auxiliary edges that the memory now scores low."""
        users, items = self.factors()

        def pruned(edges: csr_array) -> csr_array:
            ends = (self.on_device(own).split(_EDGES_PER_BLOCK) for own in edges.nonzero())
            scores = [dot(users[u], items[i]) for u, i in zip(*ends, strict=True)]
            kept = (torch.cat(scores) >= self.options.pruning).cpu().numpy()
            return csr_array((edges.data * kept, edges.indices, edges.indptr), edges.shape)

        if self._pruned_at != self._factored_at:
            kept = *map(pruned, self.edges[:-1]), self.edges[-1]
            self.graphs = [neighbor_means(own, self.embedding.device) for own in kept]
            self._pruned_at = self._factored_at

    def branches(self) -> tuple[Tensor, Tensor, Tensor]:
        """The real views [behaviours, nodes, dim]; the memory's users by behaviour, and items."""
        layers, (users, items) = self.options.layers, self.factors()
        start, *offsets = self.embedding.chunk(len(self.graphs), 1)
        real = [graph.propagate(start, [0, *[1 / layers] * layers]) for graph in self.graphs]
        # Each layer is a side's factors times a small matrix, so only those matrices are passed.
        of_users, of_items = self.sides(start)
        small = [(items.T @ of_items / len(items), users.T @ of_users / len(users))]
        for _ in range(layers - 1):
            to_users, to_items = small[-1]
            small.append(
                (self._grams[1] @ to_items / len(items), self._grams[0] @ to_users / len(users))
            )
        to_users, to_items = (torch.stack(side).mean(0) for side in zip(*small, strict=True))
        own = torch.stack([start, *offsets])[1:, : self.users]
        return torch.stack(real), users @ to_users + own, items @ to_items

    def summed(self, real: Tensor, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        weights = self.memory_weights
        remembered = torch.cat([(weights * users).sum(0), weights.sum() * items])
        return (self.real_weights * real).sum(0), remembered

    def final(self, real: Tensor, remembered: Tensor, nodes: Ints | None) -> Tensor:
        real, remembered = (functional.normalize(rows_at(t, nodes)) for t in (real, remembered))
        return torch.cat([_REAL_SHARE**0.5 * real, (1 - _REAL_SHARE) ** 0.5 * remembered], 1)

    def forward(self, nodes: Ints | None = None) -> Tensor:
        self.prune()
        return self.final(*self.summed(*self.branches()), nodes)

    def step(self, batch: Step) -> tuple[Tensor, Tensor]:
        views, users, items = self.branches()
        own, (real, remembered) = views[:, : self.users], self.summed(views, users, items)
        guidance = functional.softplus(-torch.cosine_similarity(users, own[:-1] + own[-1], 2)).sum()
        for first, second in combinations(own, 2):
            guidance = guidance + (first - second).square().sum()
        self.steps += 1
        if self.steps % _STEPS_PER_UPDATE == 0:
            newest = functional.normalize(real + remembered).detach()
            self.memory.copy_(torch.cat([newest, self.memory[:, : -self.options.dim]], 1))
        loss = self.options.guidance * guidance / len(batch.users)
        return self.final(real, remembered, batch.nodes), loss


class DeMBR(GraphRecommender[DeMBROptions]):
    """Graphs that a memory prunes, and guidance between behaviours. A reconstruction."""

    name = "dembr"
    options_type = DeMBROptions
    network_type = DeMBRNetwork
