"""A graph network as a recommender: it scores from the final vectors of all nodes."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from spectrarec.data.events import EventLog
from spectrarec.models.graph.objective import Config, GraphNetwork, GraphObjective
from spectrarec.models.neural import NeuralRecommender
from spectrarec.models.vectors import ItemTable
from spectrarec.ranking.query import Query
from spectrarec.training.loop import Objective


class GraphRecommender(NeuralRecommender[Config, GraphNetwork[Config]]):
    network_type: ClassVar[Any]

    def build(self, log: EventLog) -> GraphNetwork[Config]:
        network: GraphNetwork[Config] = self.network_type(self.options, log)
        return network

    def objective(self) -> Objective:
        return GraphObjective(self.network, self.log)

    def observe(self, log: EventLog) -> None:
        super().observe(log)
        self.network.connect(log)
        self.refresh()

    def refresh(self) -> None:
        self.keep_vectors(self.network())

    def keep_vectors(self, nodes: Tensor) -> None:
        self.nodes = nodes
        self.items = ItemTable(nodes[len(self.log.users) :], self.log.best_sellers)

    def user_vectors(self, query: Query) -> Tensor:
        vectors = self.nodes.index_select(
            0, torch.as_tensor(query.users, device=self.device).relu()
        )
        if query.fresh.any():
            rows = np.flatnonzero(query.fresh)
            vectors[rows] = self.fold_in(query.take(rows))
        return vectors

    def fold_in(self, query: Query) -> Tensor:
        """Vectors for users with fresh events: their own, if any, plus the mean of their items'."""
        history = query.history
        known = torch.as_tensor(query.users >= 0, device=self.device)[:, None]
        mean = self.items.profiles(history, 1 / history.lengths[history.row])
        return mean + known * self.nodes[np.maximum(query.users, 0)]

    def state(self) -> dict[str, Tensor]:
        # With the final vectors saved too, loading needs no graph.
        return super().state() | {"vectors": self.nodes}

    def restore(self, log: EventLog, state: Mapping[str, Tensor]) -> None:
        self._log = log
        self.restore_network(self.build(log), state)
        self.keep_vectors(state["vectors"].to(self.device))
