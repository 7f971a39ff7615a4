"""S-MBRec (Gu et al., 2022), a reconstruction: each behaviour is contrasted with the target."""

from typing import Any, ClassVar

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn import functional

from spectrarec.arrays import Ints, Mask
from spectrarec.data.events import EventLog
from spectrarec.data.matrices import by_behavior
from spectrarec.models.graph.base import GraphRecommender
from spectrarec.models.graph.network import GraphNetwork, Step, batch_l2
from spectrarec.models.graph.options import GraphOptions
from spectrarec.models.graph.propagation import Graph, layer_mean, rows_at
from spectrarec.options import option

# Adam moves each weight at one rate. At the embeddings', the heads would learn only popularity.
_SLOW = 0.01


class SMBRecOptions(GraphOptions):
    DEFAULTS: ClassVar[dict[str, Any]] = {
        "epochs": 30,
        "batch_size": 8192,
        "learning_rate": 3e-2,
        "patience": 8,
    }
    SEARCH: ClassVar[dict[str, tuple[Any, ...]]] = {"learning_rate": (5e-3, 1e-2, 3e-2, 5e-2)}

    contrast: float = option(0.05, "Weight of the contrast.", ge=0, tune=(0.01, 0.05, 0.2, 1.0))
    contrast_temperature: float = option(0.2, "Its temperature.", gt=0, tune=(0.1, 0.2, 0.5))
    similar_above: float = option(
        5.0, "Nodes whose pointwise mutual information passes this are positives too."
    )
    l2: float = option(1e-3, "L2 on a batch's embeddings.", ge=0, tune=(1e-5, 1e-4, 1e-3, 1e-2))


class SMBRecNetwork(GraphNetwork[SMBRecOptions]):
    """Each behaviour has embeddings of its own, side by side in one table."""

    def __init__(self, options: SMBRecOptions, log: EventLog) -> None:
        super().__init__(options, log, tables=(behaviors := len(log.behaviors)))
        dim = options.dim
        self.importance = nn.Parameter(torch.zeros(behaviors, 1))
        self.for_users = nn.Parameter(torch.zeros(dim, dim))
        self.for_items = nn.Parameter(torch.zeros(behaviors, dim, dim))
        # From a random start, purchases are too few to bring the tables into line.
        self.embedding.data = self.embedding.data[:, :dim].repeat(1, behaviors)

    def connect(self, log: EventLog) -> None:
        edges = by_behavior(log)
        self.graphs = [Graph(own, self.embedding.device) for own in edges]
        self.counts = self.on_device(np.array([own.sum(1) for own in edges]))  # [behaviours, users]
        self.bought, self.buyers = edges[-1], edges[-1].T.tocsr()

    def views(self, nodes: Ints | None) -> Tensor:
        """[behaviours, nodes, dim]"""
        starts, weights = self.embedding.chunk(len(self.graphs), 1), layer_mean(self.options.layers)
        pairs = zip(self.graphs, starts, strict=True)
        return torch.stack([graph.propagate(start, weights, nodes=nodes) for graph, start in pairs])

    def fuse(self, views: Tensor, nodes: Ints | None) -> Tensor:
        logits = (1 + _SLOW * self.importance) * self.counts
        shares = rows_at(logits.T, self.sides_of(nodes)[0]).T.softmax(0)
        users, items = views.tensor_split([shares.shape[1]], 1)
        users = (shares[..., None] * users).sum(0)
        of_items = (items + _SLOW * items @ self.for_items).mean(0)
        return torch.cat([users + _SLOW * users @ self.for_users, of_items])

    def forward(self, nodes: Ints | None = None) -> Tensor:
        return self.fuse(self.views(nodes), nodes)

    def step(self, batch: Step) -> tuple[Tensor, Tensor]:
        options, views = self.options, self.views(batch.nodes)
        loss = options.l2 * batch_l2(rows_at(self.embedding, batch.nodes), batch)
        sides = (batch.user_ids, 0, self.bought), (batch.item_ids, self.users, self.buyers)
        for ids, first, edges in sides:
            some = batch.some_distinct(ids)
            own = views.index_select(1, self.on_device(batch.nodes.searchsorted(first + some)))
            own = functional.normalize(own, dim=2)
            logits = own[-1] / options.contrast_temperature @ own[:-1].mT
            similar = self.on_device(_similar(edges[some], options.similar_above))
            chances = (logits.softmax(2) * similar).sum(2)
            loss = loss - options.contrast * chances.log().mean(1).sum()
        return self.fuse(views, batch.nodes), loss


def _similar(edges: csr_array, threshold: float) -> Mask:
    """[rows, rows]: each with itself, and where their pointwise mutual information is high."""
    shared, degrees = (edges @ edges.T).toarray(), edges.sum(1)
    high: Mask = shared * edges.shape[1] > np.exp(threshold) * np.outer(degrees, degrees)
    np.fill_diagonal(high, True)
    return high


class SMBRec(GraphRecommender[SMBRecOptions]):
    """A LightGCN per behaviour, with contrastive learning between them. A reconstruction."""

    name = "s-mbrec"
    options_type = SMBRecOptions
    network_type = SMBRecNetwork
