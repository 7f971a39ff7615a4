"""MB-CGCN (Cheng et al., 2023): a LightGCN per behaviour, each feeding the next in the funnel."""

from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from spectrarec.arrays import Ints
from spectrarec.data.events import EventLog
from spectrarec.data.matrices import by_behavior
from spectrarec.models.graph.base import GraphRecommender
from spectrarec.models.graph.lightgcn import pretrained
from spectrarec.models.graph.network import GraphNetwork, Step, batch_l2, xavier
from spectrarec.models.graph.options import GraphOptions
from spectrarec.models.graph.propagation import Graph, layer_mean, rows_at
from spectrarec.options import option
from spectrarec.training.run import Run


class MBCGCNOptions(GraphOptions):
    DEFAULTS: ClassVar[dict[str, Any]] = {"batch_size": 8192, "learning_rate": 5e-3, "patience": 5}

    layers_by_behavior: tuple[int, ...] = option(
        (), "Layers for each behaviour in funnel order, where they differ from `layers`."
    )
    l2: float = option(1e-4, "L2 on embeddings and matrices.", ge=0, tune=(1e-5, 1e-4, 1e-3))
    pretraining_epochs: int = option(6, "Epochs of LightGCN on the first behaviour.", ge=0)


class MBCGCNNetwork(GraphNetwork[MBCGCNOptions]):
    def __init__(self, options: MBCGCNOptions, log: EventLog) -> None:
        super().__init__(options, log)
        self.for_users, self.for_items = (xavier(log.target_index, options.dim) for _ in range(2))

    def connect(self, log: EventLog) -> None:
        self.graphs = [Graph(edges, self.embedding.device) for edges in by_behavior(log)]

    def forward(self, nodes: Ints | None = None) -> Tensor:
        depths = [*self.options.layers_by_behavior, *[self.options.layers] * len(self.graphs)]
        start: Tensor = self.embedding
        total = torch.zeros_like(start)
        for index, graph in enumerate(self.graphs):
            block = graph.propagate(start, layer_mean(depths[index]))
            total = total + block
            if index < len(self.for_users):
                users, items = self.sides(block)
                start = torch.cat([users @ self.for_users[index], items @ self.for_items[index]])
        return rows_at(total, nodes)

    def step(self, batch: Step) -> tuple[Tensor, Tensor]:
        rows = batch_l2(rows_at(self.embedding, batch.nodes), batch)
        matrices = (self.for_users.square().sum() + self.for_items.square().sum()) / 2
        return self(batch.nodes), self.options.l2 * (rows + matrices / len(batch.users))


class MBCGCN(GraphRecommender[MBCGCNOptions]):
    """Cascading graph convolution through the behaviours."""

    name = "mb-cgcn"
    options_type = MBCGCNOptions
    network_type = MBCGCNNetwork

    def pretrain(self, run: Run) -> None:
        if epochs := self.options.pretraining_epochs:
            log = self.graph_log
            first = replace(log.select(log.history.behavior == 0), behaviors=log.behaviors[:1])
            start = pretrained(first, run, dim=self.options.dim, epochs=epochs)
            self.network.embedding.copy_(start)
