"""LightGCN (He et al., 2020): the mean of layers propagated over purchases alone."""

from typing import Any, ClassVar

from torch import Tensor

from spectrarec.arrays import Ints
from spectrarec.data.events import EventLog
from spectrarec.data.matrices import interactions
from spectrarec.models.graph.base import GraphRecommender
from spectrarec.models.graph.network import GraphNetwork, Step, batch_l2
from spectrarec.models.graph.options import GraphOptions
from spectrarec.models.graph.propagation import Graph, layer_mean, rows_at
from spectrarec.options import option
from spectrarec.training.run import Run


class LightGCNOptions(GraphOptions):
    DEFAULTS: ClassVar[dict[str, Any]] = {"batch_size": 8192, "learning_rate": 2e-2, "patience": 8}

    layers: int = option(
        3, "Rounds of propagation. 0 is matrix factorisation.", ge=0, le=64, tune=(1, 2, 3, 4)
    )
    l2: float = option(
        1e-4, "L2 on the embeddings of a batch's nodes.", ge=0, tune=(1e-5, 1e-4, 1e-3, 1e-2)
    )


class LightGCNNetwork(GraphNetwork[LightGCNOptions]):
    def connect(self, log: EventLog) -> None:
        self.purchases = Graph(interactions(log, log.target_index), self.embedding.device)

    def forward(self, nodes: Ints | None = None) -> Tensor:
        return self.purchases.propagate(
            self.embedding, layer_mean(self.options.layers), nodes=nodes
        )

    def step(self, batch: Step) -> tuple[Tensor, Tensor]:
        penalty = batch_l2(rows_at(self.embedding, batch.nodes), batch)
        return self(batch.nodes), self.options.l2 * penalty


class LightGCN(GraphRecommender[LightGCNOptions]):
    """Graph convolution over purchases alone."""

    name = "lightgcn"
    options_type = LightGCNOptions
    network_type = LightGCNNetwork


def pretrained(log: EventLog, run: Run, **options: Any) -> Tensor:
    """LightGCN's embeddings of all nodes, for another model to start from."""
    model = LightGCN(most_users=None, **options)
    model.train_from_scratch(log, None, run.within("pretraining"))
    return model.network.embedding
