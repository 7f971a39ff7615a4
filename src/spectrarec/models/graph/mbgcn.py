"""MBGCN (Jin et al., 2020): users gather their items by behaviour, and items their like."""

from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spectrarec.arrays import Ints
from spectrarec.data.events import EventLog
from spectrarec.data.matrices import by_behavior
from spectrarec.models.graph.base import GraphRecommender
from spectrarec.models.graph.lightgcn import pretrained
from spectrarec.models.graph.network import GraphNetwork, Step, batch_l2, xavier
from spectrarec.models.graph.options import GraphOptions
from spectrarec.models.graph.propagation import Matrix, over_rows, rows_at
from spectrarec.options import option
from spectrarec.training.run import Run


class MBGCNOptions(GraphOptions):
    DEFAULTS: ClassVar[dict[str, Any]] = {"batch_size": 8192, "learning_rate": 2e-3, "patience": 5}

    layers: Literal[1] = option(1, "It has one round of propagation.")
    item_weight: float = option(1.0, "Weight of the item-based score.", ge=0, tune=(0.5, 1.0, 2.0))
    l2: float = option(1e-4, "L2 on the user-based vectors.", ge=0, tune=(1e-5, 1e-4, 1e-3, 1e-2))
    dropout: float = option(0.2, "Of propagated vectors.", ge=0, le=0.95, tune=(0.0, 0.2, 0.4))
    pretraining_epochs: int = option(6, "Epochs of matrix factorisation on purchases.", ge=0)


class MBGCNNetwork(GraphNetwork[MBGCNOptions]):
    """The score is a sum of dot products, so the vectors are 2 `dim` (1 + behaviours) wide."""

    def __init__(self, options: MBGCNOptions, log: EventLog) -> None:
        super().__init__(options, log)
        behaviors, dim = len(log.behaviors), options.dim
        self.importance = nn.Parameter(torch.ones(behaviors, 1))
        self.shared, self.to_similar = xavier(1, dim), xavier(behaviors, dim)
        self.relevance = xavier(behaviors, 2 * dim)

    def connect(self, log: EventLog) -> None:
        device, edges = self.embedding.device, by_behavior(log)
        self.counts = self.on_device(np.array([own.sum(1) for own in edges]))  # [behaviours, users]
        self.means = [Matrix(over_rows(own, own.sum(1)), device) for own in edges]
        # The item graph is R'R, which is applied as two products and never formed.
        self.to_users = [Matrix(own, device) for own in edges]
        self.to_items = [Matrix(over_rows(own.T, own.T @ own.sum(1)), device) for own in edges]
        self.buyers = Matrix(edges[-1].T.tocsr(), device)

    def forward(self, nodes: Ints | None = None) -> Tensor:
        options, (users, items) = self.options, self.sides(self.embedding)
        user_ids, item_ids = self.sides_of(nodes)

        def dropped(vectors: Tensor) -> Tensor:
            return functional.dropout(vectors, options.dropout, self.training)

        shares = rows_at((self.importance * self.counts).T, user_ids).T
        shares = shares / (shares.sum(0) + 1e-8)
        gathered, of_users, of_items = items.new_zeros(()), [], []
        for b, mean in enumerate(self.means):
            similar = self.to_items[b].multiply(self.to_users[b].multiply(items))
            described = torch.cat([items, similar @ self.to_similar[b]], 1)
            own = rows_at(mean.multiply(described), user_ids)
            gathered = gathered + shares[b, :, None] * own[:, : options.dim]
            of_users.append(options.item_weight / len(self.means) * own @ self.relevance[b])
            of_items.append(rows_at(described, item_ids))
        bought_by = rows_at(self.buyers.multiply(users), item_ids)
        user_parts = rows_at(users, user_ids), dropped(gathered @ self.shared[0]), *of_users
        item_parts = rows_at(items, item_ids), dropped(bought_by @ self.shared[0]), *of_items
        return torch.cat([torch.cat(user_parts, 1), torch.cat(item_parts, 1)])

    def step(self, batch: Step) -> tuple[Tensor, Tensor]:
        vectors = self(batch.nodes)
        return vectors, self.options.l2 * batch_l2(vectors[:, : 2 * self.options.dim], batch)


class MBGCN(GraphRecommender[MBGCNOptions]):
    """One round of propagation between users and items, and one among items."""

    name = "mbgcn"
    options_type = MBGCNOptions
    network_type = MBGCNNetwork

    def pretrain(self, run: Run) -> None:
        if epochs := self.options.pretraining_epochs:
            start = pretrained(self.graph_log, run, dim=self.options.dim, epochs=epochs, layers=0)
            self.network.embedding.copy_(functional.normalize(start))
