"""Batches and the ranking loss of every graph model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spectrarec.arrays import Ints, locate
from spectrarec.data.events import EventLog
from spectrarec.options import option
from spectrarec.training.losses import bpr, dot, log_partition
from spectrarec.training.options import TrainingOptions
from spectrarec.training.sampling import SharedSampler, UnseenSampler, shuffled_batches

_CONTRASTED_NODES = 1024
_POINTWISE_NEGATIVES = 4


class GraphOptions(TrainingOptions):
    dim: int = option(
        64, "The width of user and item vectors.", ge=2, le=4_096, tune=(64, 128, 256)
    )
    layers: int = option(3, "Rounds of propagation.", ge=1, le=64, tune=(1, 2, 3, 4))
    deviation: float = option(0.1, "The standard deviation that embeddings start with.", gt=0)
    loss: Literal["bpr", "softmax"] = option(
        "bpr", "One unbought negative per purchase, or a softmax over negatives shared by a batch."
    )
    negatives: int = option(
        512, "Shared negatives per batch, for the softmax loss.", ge=1, le=1_000_000
    )
    skew: float = option(
        0.5, "Draw shared negatives by their buyers to this power; the loss corrects for it.", ge=0
    )
    temperature: float = option(
        1.0, "Divides the scores in the softmax loss.", gt=0, tune=(0.3, 0.5, 0.7, 1.0)
    )
    negative_pool: Literal["unbought", "unvisited"] = option(
        "unbought", "For BPR: what a negative is."
    )
    fresh_negatives: bool = option(True, "For BPR: draw anew in each epoch, or once for all.")
    output_penalty: float = option(
        0.0, "Times the norms of a batch's output vectors, over the batch size.", ge=0
    )
    most_steps: int | None = option(
        24,
        "Enlarge batches to keep an epoch within this many steps, since each step covers the "
        "whole graph.",
        ge=1,
    )
    most_users: int | None = option(
        250_000,
        "Beyond this many, the least active users stay out of the graph and are scored as guests.",
        ge=1,
    )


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

    def here(self, array: np.ndarray) -> Tensor:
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
        truth = self.here(np.arange(len(repeated)) < len(users)).to(self.embedding.dtype)
        return repeated, np.append(items, negatives), truth


class GraphObjective:
    warm_up_epochs = 0

    def __init__(self, network: GraphNetwork[Any], log: EventLog) -> None:
        self.network, self.options = network, network.options
        purchases = log.matrix(log.target_index)
        self._users, self._items = purchases.nonzero()
        self._unseen = UnseenSampler(
            purchases if self.options.negative_pool == "unbought" else log.matrix()
        )
        self._shared = SharedSampler(
            (log.buyers + 1.0) ** self.options.skew, self.options.negatives
        )
        self._fixed: Ints | None = None
        if not self.options.fresh_negatives:
            self._fixed = self._unseen.draw(self._users, np.random.default_rng(len(log)))

    def batches(self, rng: np.random.Generator) -> list[Ints]:
        self._shared.restart()
        self.network.start_epoch()
        options, count = self.options, len(self._users)
        size = max(options.batch_size, -(-count // (options.most_steps or count or 1)))
        return shuffled_batches(rng, count, size)

    def loss(self, batch: Ints, rng: np.random.Generator) -> Tensor:
        users, items = self._users[batch], self._items[batch]
        if self.options.loss == "softmax":
            negatives, correction = self._shared.draw(rng)
            return self.loss_of(users, items, negatives, rng, correction)
        negatives = self._unseen.draw(users, rng) if self._fixed is None else self._fixed[batch]
        return self.loss_of(users, items, negatives, rng)

    def loss_of(
        self,
        users: Ints,
        items: Ints,
        negatives: Ints,
        rng: np.random.Generator,
        correction: np.ndarray | None = None,
    ) -> Tensor:
        """With `correction`, the negatives are shared; without, there is one per row."""
        network, options, here = self.network, self.options, self.network.here
        roles = np.concatenate([users, network.users + items, network.users + negatives])
        nodes, slots = np.unique(roles.astype(np.int64), return_inverse=True)
        sizes = [len(users), len(items), len(negatives)]
        user_slots, positive_slots, negative_slots = here(slots).split(sizes)
        step = Step(nodes, user_slots, positive_slots, negative_slots, users, items, rng)
        vectors, own_loss = network.step(step)
        user, positive, negative = vectors.index_select(0, here(slots)).split(sizes)
        if correction is None:
            loss = network.ranking_loss(user, positive, negative)
        else:
            scaled = user / options.temperature
            rivals = log_partition(
                scaled, negative, here(correction), here(locate(negatives, items))
            )
            loss = functional.softplus(rivals - dot(scaled, positive)).mean()
        if options.output_penalty:
            norms = user.norm() + positive.norm() + negative.norm()
            loss = loss + options.output_penalty * norms / len(users)
        return loss + own_loss
