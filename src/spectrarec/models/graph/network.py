"""What every graph network has: embeddings of the nodes, and its part in a training step."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from spectrarec.arrays import Ints
from spectrarec.data.events import EventLog
from spectrarec.models.graph.options import GraphOptions
from spectrarec.training.losses import bpr
from spectrarec.training.sampling import UnseenSampler

_CONTRASTED_NODES = 1024
_POINTWISE_NEGATIVES = 4


@dataclass(frozen=True, eq=False)
class Step:
    """The distinct nodes of one batch, users first, and where in them each role is."""

    nodes: Ints
    users: Tensor
    positives: Tensor
    negatives: Tensor
    user_ids: Ints  # the purchases themselves, on the host
    item_ids: Ints
    rng: np.random.Generator

    @property
    def roles(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.users, self.positives, self.negatives

    def some_distinct(self, ids: Ints) -> Ints:
        """A sample for a contrastive term, whose cost is quadratic in its size."""
        return self.rng.permutation(np.unique(ids))[:_CONTRASTED_NODES]


class GraphNetwork[Config: GraphOptions](nn.Module, ABC):
    """Embeddings of users, then items, and the graphs that they are propagated over."""

    per_node: ClassVar[tuple[str, ...]] = ("embedding",)  # its tables with a row for each node

    def __init__(self, options: Config, log: EventLog, tables: int = 1) -> None:
        super().__init__()
        self.options, self.users = options, len(log.users)
        nodes = len(log.users) + len(log.items)
        self.embedding = nn.Parameter(options.deviation * torch.randn(nodes, tables * options.dim))

    @abstractmethod
    def connect(self, log: EventLog) -> None:
        """Build the graphs."""

    @abstractmethod
    def forward(self, nodes: Ints | None = None) -> Tensor:
        """The final vectors of distinct ascending nodes, or of all."""

    def step(self, batch: Step) -> tuple[Tensor, Tensor | float]:
        """The final vectors of a batch's nodes, and the model's own terms of the loss."""
        return self(batch.nodes), 0.0

    def start_epoch(self) -> None:
        """For a model whose graphs change as it learns."""

    def ranking_loss(self, users: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
        return bpr(users, positives, negatives)

    def sides(self, table: Tensor) -> list[Tensor]:
        """The users' rows, and the items'."""
        return [*table.split([self.users, len(table) - self.users])]

    def sides_of(self, nodes: Ints | None) -> tuple[Ints | None, Ints | None]:
        """The users and the items among ascending nodes."""
        if nodes is None:
            return None, None
        users = nodes.searchsorted(self.users)
        return nodes[:users], nodes[users:] - self.users

    def triples(self, sampler: UnseenSampler, batch: Step) -> Ints:
        """Nodes for BPR on other edges: some of the batch's users, positives, and negatives."""
        users, positives, negatives = sampler.triples(batch.user_ids, batch.rng)
        return np.concatenate([users, self.users + positives, self.users + negatives])

    def on_device(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.embedding.device)

    def table_norms(self) -> Tensor:
        """The norms of the user and the item table, each over its number of rows."""
        users, items = self.sides(self.embedding)
        total: Tensor = users.norm() / len(users) + items.norm() / len(items)
        return total

    def with_negatives(
        self, users: Ints, items: Ints, sampler: UnseenSampler, rng: np.random.Generator
    ) -> tuple[Ints, Ints, Tensor]:
        """For a pointwise loss: the pairs, then rounds of negatives, and 1 or 0 for each."""
        repeated = np.tile(users, 1 + _POINTWISE_NEGATIVES)
        negatives = sampler.draw(repeated[len(users) :], rng)
        truth = self.on_device(np.arange(len(repeated)) < len(users)).to(self.embedding.dtype)
        return repeated, np.append(items, negatives), truth


def batch_l2(table: Tensor, batch: Step) -> Tensor:
    """Half the squared norms of the rows of `table` in each role, over the batch size."""
    squares = table.square().sum(1)
    total = squares.new_zeros(())
    for role in batch.roles:
        total = total + squares.index_select(0, role).sum()
    return total / (2 * len(batch.users))


def xavier(count: int, dim: int) -> nn.Parameter:
    """A stack of square matrices, each with Xavier's uniform start."""
    bound = (3 / dim) ** 0.5
    return nn.Parameter(torch.empty(count, dim, dim).uniform_(-bound, bound))
