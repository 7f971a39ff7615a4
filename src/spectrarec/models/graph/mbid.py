"""MBID (Xu et al., 2025): the part of a behaviour that is not like the target is kept apart."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from spectrarec.arrays import Ints
from spectrarec.data.events import EventLog
from spectrarec.data.matrices import by_behavior
from spectrarec.models.graph.base import GraphRecommender
from spectrarec.models.graph.network import GraphNetwork, Step, batch_l2
from spectrarec.models.graph.options import GraphOptions
from spectrarec.models.graph.propagation import Graph, layer_mean, rows_at
from spectrarec.options import option
from spectrarec.training.losses import bpr, info_nce, projection
from spectrarec.training.sampling import UnseenSampler

_CONTRAST_TEMPERATURE = 0.5


class MBIDOptions(GraphOptions):
    DEFAULTS: ClassVar[dict[str, Any]] = {"epochs": 40, "batch_size": 8192, "learning_rate": 2e-2}

    independence: float = option(0.1, "Weight of HSIC.", ge=0, tune=(0.01, 0.1, 1.0))
    bandwidth: float = option(1.0, "Of HSIC's kernel.", gt=0, tune=(0.25, 1.0))
    contrast: float = option(0.1, "Weight of the contrast.", ge=0, tune=(0.01, 0.1, 1.0))
    l2: float = option(1e-4, "L2 on a batch's output vectors.", ge=0, tune=(1e-5, 1e-4, 1e-3))


class MBIDNetwork(GraphNetwork[MBIDOptions]):
    def __init__(self, options: MBIDOptions, log: EventLog) -> None:
        super().__init__(options, log)
        behaviors, dim, narrow = len(log.behaviors), options.dim, max(options.dim // 4, 1)
        self.first = nn.Parameter(torch.randn(behaviors, dim, narrow) / dim**0.5)
        self.second = nn.Parameter(torch.randn(behaviors, narrow, 1) / narrow**0.5)

    def connect(self, log: EventLog) -> None:
        edges = by_behavior(log)
        self.graphs = [Graph(own, self.embedding.device) for own in edges]
        self.samplers = [*map(UnseenSampler, edges[:-1])]

    def views(self) -> Tensor:
        """[nodes, behaviours, dim]"""
        weights = layer_mean(self.options.layers)
        return torch.stack([graph.propagate(self.embedding, weights) for graph in self.graphs], 1)

    def attended(self, views: Tensor, behavior: int) -> Tensor:
        shares = ((views @ self.first[behavior]).tanh() @ self.second[behavior]).softmax(1)
        return (shares * views).sum(1)

    def forward(self, nodes: Ints | None = None) -> Tensor:
        return self.attended(rows_at(self.views(), nodes), -1)

    def step(self, batch: Step) -> tuple[Tensor, Tensor]:
        """The paper's loss times the number of behaviours, so that the target's BPR counts once."""
        options, views = self.options, self.views()
        vectors = self.attended(rows_at(views, batch.nodes), -1)
        some = rows_at(views, batch.some_distinct(batch.user_ids))
        target, ranking = self.attended(some, -1), vectors.new_zeros(())
        rest = options.l2 * batch_l2(vectors, batch)
        for behavior, sampler in enumerate(self.samplers):
            if len(triples := self.triples(sampler, batch)):
                ranking = ranking + bpr(*self.attended(rows_at(views, triples), behavior).chunk(3))
            own = self.attended(some, behavior)
            genuine = projection(own, target)
            dependence = _hsic(target, own - genuine, options.bandwidth)
            contrast = info_nce(target, genuine, _CONTRAST_TEMPERATURE)
            terms = options.independence * dependence + options.contrast * contrast
            rest = rest + terms / len(self.samplers)
        return vectors, ranking + len(self.graphs) * rest


def _hsic(first: Tensor, second: Tensor, bandwidth: float) -> Tensor:
    """tr(KHLH) / (m - 1)^2, where H centres. Centring one kernel is enough."""
    left, right = (
        ((rows @ rows.T - 1) / bandwidth).exp()
        for rows in map(functional.normalize, (first, second))
    )
    means = left.mean(0)
    centred = left - means - means[:, None] + means.mean()
    return (centred * right).sum() / max(len(first) - 1, 1) ** 2


class MBID(GraphRecommender[MBIDOptions]):
    """Genuine and spurious parts of each behaviour. A reconstruction in its settings."""

    name = "mbid"
    options_type = MBIDOptions
    network_type = MBIDNetwork
