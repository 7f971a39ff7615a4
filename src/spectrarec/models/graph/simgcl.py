"""SimGCL (Yu et al., 2022): LightGCN, with a contrast between two noisy passes."""

from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from spectrarec.arrays import Ints
from spectrarec.data.events import EventLog
from spectrarec.data.matrices import interactions
from spectrarec.models.graph.base import GraphRecommender
from spectrarec.models.graph.network import GraphNetwork, Step, batch_l2
from spectrarec.models.graph.options import GraphOptions
from spectrarec.models.graph.propagation import Graph
from spectrarec.options import option
from spectrarec.training.losses import info_nce


class SimGCLOptions(GraphOptions):
    DEFAULTS: ClassVar[dict[str, Any]] = {"layers": 2, "batch_size": 4096, "learning_rate": 1e-2}

    l2: float = option(1e-4, "L2 on a batch's output vectors.", ge=0, tune=(1e-5, 1e-4, 1e-3))
    noise: float = option(0.1, "The length of the noise in each layer.", ge=0)
    contrast: float = option(0.05, "Weight of the contrast.", ge=0, tune=(0.01, 0.05, 0.2, 0.5))
    contrast_temperature: float = option(0.2, "The temperature of the contrast.", gt=0)


class SimGCLNetwork(GraphNetwork[SimGCLOptions]):
    def connect(self, log: EventLog) -> None:
        self.purchases = Graph(interactions(log, log.target_index), self.embedding.device)

    def forward(self, nodes: Ints | None = None) -> Tensor:
        weights = [0] + [1 / self.options.layers] * self.options.layers
        return self.purchases.propagate(self.embedding, weights, nodes=nodes)

    def noisy(self) -> Tensor:
        layer: Tensor = self.embedding
        total = torch.zeros_like(layer)
        for _ in range(self.options.layers):
            layer = self.purchases.multiply(layer)
            noise = functional.normalize(torch.rand_like(layer)) * layer.detach().sign()
            layer = layer + self.options.noise * noise
            total = total + layer
        return total / self.options.layers

    def step(self, batch: Step) -> tuple[Tensor, Tensor]:
        options, vectors, passes = self.options, self(batch.nodes), (self.noisy(), self.noisy())
        loss = options.l2 * batch_l2(vectors, batch)
        for role in (batch.user_ids, self.users + batch.item_ids):
            nodes = self.on_device(batch.some_distinct(role))
            first, second = (each.index_select(0, nodes) for each in passes)
            loss = loss + options.contrast * info_nce(first, second, options.contrast_temperature)
        return vectors, loss


class SimGCL(GraphRecommender[SimGCLOptions]):
    """Contrastive graph convolution over purchases alone."""

    name = "simgcl"
    options_type = SimGCLOptions
    network_type = SimGCLNetwork
