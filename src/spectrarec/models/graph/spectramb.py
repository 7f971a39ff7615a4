"""SpectraMB: a graph per behaviour, filtered in feature frequencies and fused by attention."""

from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spectrarec.arrays import Ints, inverse_root
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Histories
from spectrarec.data.matrices import by_behavior, interactions
from spectrarec.data.pairs import Pairs
from spectrarec.models.graph.attention import AttentionKind, ContextAttention
from spectrarec.models.graph.base import GraphRecommender
from spectrarec.models.graph.network import GraphNetwork
from spectrarec.models.graph.options import GraphOptions
from spectrarec.models.graph.propagation import Graph, layers, weighted_rows
from spectrarec.models.graph.spectral import FilterKind, ViewFilter
from spectrarec.options import option

_PUBLISHED = {
    "dim": 64,
    "deviation": 0.1,
    "loss": "bpr",
    "filter_start": "random",
    "batch_size": 1024,
    "most_steps": None,
    "most_users": None,
    "learning_rate": 1e-3,
    "averaging": 0.0,
    "epochs": 200,
    "patience": 10,
    "monitor": "hit_rate@10",
    "gamma": 0.0,
}
_NODES_PER_BLOCK = 4096


class SpectraMBOptions(GraphOptions):
    DEFAULTS: ClassVar[dict[str, Any]] = {
        "loss": "softmax",
        "dim": 128,
        "layers": 2,
        "deviation": 0.02,
        "temperature": 0.5,
        "negatives": 1024,
        "batch_size": 8192,
        "learning_rate": 2e-3,
        "weight_decay": 3e-3,
        "averaging": 0.5,
        "patience": 2,
    }
    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": _PUBLISHED
        | {
            "layers": 2,
            "unit_layers": False,
            "layer_pooling": "mean",
            "filter": "real",
            "attention": "behaviors",
            "behavior_pooling": "sum",
            "alpha": 1.0,
            "weight_decay": 1e-6,
        },
        "released": _PUBLISHED
        | {
            "layers": 3,
            "unit_layers": True,
            "layer_pooling": "sum",
            "filter": "complex",
            "attention": "features",
            "behavior_pooling": "mean",
            "alpha": 1.25,
            "weight_decay": 1e-3,
            "output_penalty": 1e-3,
            "fresh_negatives": False,
        },
    }

    preset: Literal["default", "paper", "released"] = option(
        "default", "The tuned form, the paper's equations, or the authors' released code."
    )
    unit_layers: bool = option(True, "Scale each propagated row to length 1.")
    layer_pooling: Literal["sum", "mean"] = option("sum", "How a view's layers are combined.")
    filter: FilterKind = option(
        "complex", "A learned spectral filter, none, a fixed mask, or a spatial gate or MLP."
    )
    filter_start: Literal["random", "identity"] = option("random", "A learned filter's start.")
    filter_decay: bool = option(True, "Whether weight decay reaches the filter.")
    attention: AttentionKind = option("features", "The axis of the attention's softmax.")
    behavior_pooling: Literal["sum", "mean"] = option("mean", "How behaviours are combined.")
    alpha: float = option(
        1.25, "Weight of the raw global view.", ge=0, tune=(0.5, 0.75, 1.0, 1.25, 1.5, 2.0)
    )
    gamma: float = option(0.0, "Weight of the filtered global view.", ge=0, tune=(0.0, 0.5, 1.0))


class SpectraMBNetwork(GraphNetwork[SpectraMBOptions]):
    """The views are the log's behaviours in order, and then their union."""

    def __init__(self, options: SpectraMBOptions, log: EventLog) -> None:
        super().__init__(options, log)
        behaviors, random_start = len(log.behaviors), options.filter_start == "random"
        self.filter = ViewFilter(options.filter, behaviors + 1, options.dim, random_start)
        self.filter.decays = options.filter_decay
        self.attention = ContextAttention(options.attention, behaviors, options.dim)
        self.layer_weight = 1 / (options.layers + 1) if options.layer_pooling == "mean" else 1
        self.views: list[Graph] = []

    def connect(self, log: EventLog) -> None:
        edges = [*by_behavior(log), interactions(log)]
        self.views = [Graph(matrix, self.embedding.device) for matrix in edges]

    def raw(self, nodes: Ints | None = None) -> list[Tensor]:
        """Equations 2 and 3, for each view."""
        weights = [self.layer_weight] * (self.options.layers + 1)
        unit_rows = self.options.unit_layers
        return [
            view.propagate(self.embedding, weights, unit_rows=unit_rows, nodes=nodes)
            for view in self.views
        ]

    def fuse(self, *raw: Tensor) -> Tensor:
        """Equations 4 to 9."""
        options, behaviors = self.options, len(raw) - 1
        clean, context = self.filter(torch.stack(raw)).split([behaviors, 1])
        weighted = (self.attention(clean, context) * clean).sum(0)
        share = 1 / behaviors if options.behavior_pooling == "mean" else 1
        final = torch.add(options.alpha * raw[-1], weighted, alpha=share)
        return torch.add(final, context.squeeze(0), alpha=options.gamma) if options.gamma else final

    def forward(self, nodes: Ints | None = None) -> Tensor:
        # Fusion treats nodes one by one, so it runs in blocks that stay in the cache.
        views = [view.split(_NODES_PER_BLOCK) for view in self.raw(nodes)]
        return torch.cat([self.fuse(*block) for block in zip(*views, strict=True)])


class SpectraMB(GraphRecommender[SpectraMBOptions]):
    """Multi-behaviour graphs with spectral denoising and attention."""

    name = "spectramb"
    options_type = SpectraMBOptions
    network_type = SpectraMBNetwork
    network: SpectraMBNetwork

    def keep_vectors(self, nodes: Tensor) -> None:
        super().keep_vectors(nodes)
        self._item_layers: list[Tensor] | None = None

    def fold_in(self, nodes: Ints, history: Histories) -> Tensor:
        """Run the network for just these users, with the items' layers held as they are.

        For a known user with no fresh event, this is exactly their trained vector.
        """
        network, rows = self.network, len(nodes)
        known = torch.as_tensor(nodes >= 0, device=self.device)[:, None]
        own = known * network.embedding[np.maximum(nodes, 0)]
        raw = []
        for index, item_layers in enumerate(self.item_layers()):
            in_view = (history.behavior == index) | (index == len(self.log.behaviors))
            edges = Pairs.of(rows, history.row[in_view], history.item[in_view])
            weights = inverse_root(edges.lengths)[edges.row]
            own_layers = weighted_rows(item_layers, edges.item, edges.offsets, weights)
            own_layers = own_layers.view(rows, self.options.layers, -1)
            if self.options.unit_layers:
                own_layers = functional.normalize(own_layers, dim=2)
            raw.append(network.layer_weight * (own + own_layers.sum(1)))
        return network.fuse(*raw)

    def item_layers(self) -> list[Tensor]:
        """For each view, what an item passes to a user at each layer, side by side."""
        if self._item_layers is None:
            network, options, tables = self.network, self.options, []
            if not network.views:
                network.connect(self.graph_log)
            for view in network.views:
                later = layers(
                    network.embedding, [view] * (options.layers - 1), options.unit_layers
                )
                passed = [network.embedding.detach(), *(layer for layer, _ in later)]
                scale = torch.as_tensor(inverse_root(view.item_degrees), device=self.device)
                tables.append(torch.cat([t[network.users :] for t in passed], 1) * scale[:, None])
            self._item_layers = tables
        return self._item_layers
