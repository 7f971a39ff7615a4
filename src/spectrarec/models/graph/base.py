"""A graph network as a recommender: it scores from the final vectors of all nodes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from spectrarec.arrays import Ints, locate, sort_order
from spectrarec.data.events import EventLog
from spectrarec.data.ids import Vocabulary
from spectrarec.models.graph.objective import Config, GraphNetwork, GraphObjective
from spectrarec.models.graph.propagation import rows_at
from spectrarec.models.neural import NeuralRecommender
from spectrarec.models.vectors import ItemTable
from spectrarec.ranking.query import Query
from spectrarec.training.loop import Objective


class GraphRecommender(NeuralRecommender[Config, GraphNetwork[Config]]):
    network_type: ClassVar[Any]
    members: Ints  # the users who have a node, ascending
    graph_log: EventLog  # their events, with a row per node

    def build(self, log: EventLog, members: Ints | None = None) -> GraphNetwork[Config]:
        self.members = _most_active(log, self.options.most_users) if members is None else members
        self.graph_log = _only(log, self.members)
        network: GraphNetwork[Config] = self.network_type(self.options, self.graph_log)
        return network

    def objective(self) -> Objective:
        return GraphObjective(self.network, self.graph_log)

    def observe(self, log: EventLog) -> None:
        super().observe(log)
        self.graph_log = _only(log, self.members)
        self.network.connect(self.graph_log)
        self.refresh()

    def refresh(self) -> None:
        self.keep_vectors(self.network())

    def keep_vectors(self, nodes: Tensor) -> None:
        self.nodes = nodes
        self.items = ItemTable(nodes[len(self.members) :], self.log.best_sellers)

    def user_vectors(self, query: Query) -> Tensor:
        query = replace(query, users=locate(self.members, query.users))
        vectors = rows_at(self.nodes, np.maximum(query.users, 0))
        if len(rows := np.flatnonzero(query.fresh | (query.users < 0))):
            vectors[rows] = self.fold_in(query.take(rows))
        return vectors

    def fold_in(self, query: Query) -> Tensor:
        """A user's own vector, if any, plus the mean of their items'. `query.users` are nodes."""
        history = query.history
        known = torch.as_tensor(query.users >= 0, device=self.device)[:, None]
        mean = self.items.profiles(history, 1 / history.lengths[history.row])
        return mean + known * self.nodes[np.maximum(query.users, 0)]

    def state(self) -> dict[str, Tensor]:
        # With the final vectors saved too, loading needs no graph.
        return super().state() | {"vectors": self.nodes, "members": torch.tensor(self.members)}

    def restore(self, log: EventLog, state: Mapping[str, Tensor]) -> None:
        self._log = log
        self.restore_network(self.build(log, state["members"].numpy()), state)
        self.keep_vectors(state["vectors"].to(self.device))


def _most_active(log: EventLog, count: int | None) -> Ints:
    """Buyers first, since only they are trained on. Most visitors of a large shop link nothing."""
    bought = np.bincount(log.history.row[log.is_target], minlength=len(log.users))
    return np.sort(sort_order(-np.sign(bought), -log.history.lengths)[:count])


def _only(log: EventLog, users: Ints) -> EventLog:
    if len(users) == len(log.users):
        return log
    return replace(log, users=Vocabulary(log.users.take(users)), history=log.history.take(users))
