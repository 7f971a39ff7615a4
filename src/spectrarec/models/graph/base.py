"""A graph network as a recommender: it scores from the final vectors of all nodes."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from spectrarec.arrays import Ints, locate
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Histories
from spectrarec.data.ids import Vocabulary
from spectrarec.models.contract import Change, Model, State
from spectrarec.models.graph.network import GraphNetwork
from spectrarec.models.graph.objective import GraphObjective
from spectrarec.models.graph.options import GraphOptions
from spectrarec.models.graph.propagation import rows_at, weighted_rows
from spectrarec.models.neural import NeuralRecommender, with_new_items
from spectrarec.models.saved_vectors import SavedVectors
from spectrarec.pipeline.context import Context
from spectrarec.training.loop import Objective


class GraphRecommender[Config: GraphOptions](NeuralRecommender[Config, GraphNetwork[Config]]):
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

    def index(self, log: EventLog) -> None:
        super().index(log)
        self.graph_log = _only(log, self.members)
        self.network.connect(self.graph_log)
        self.refresh()

    def carry_over(self, change: Change) -> None:
        """New users get no node, and are folded in. Known users' new edges reach the vectors."""
        members, weights = change.users[self.members], super().state()
        network, weights = self.build(change.log, members[members >= 0]), {**weights}
        for name in (f"network.{table}" for table in network.per_node):
            users, items = np.split(weights[name], [len(members)])
            weights[name] = np.concatenate([users[members >= 0], with_new_items(items, change.log)])
        self.restore_network(network, weights)
        self.index(change.log)

    def refresh(self) -> None:
        self.keep_vectors(self.network())

    def keep_vectors(self, nodes: Tensor) -> None:
        self.nodes = nodes
        self.keep_items(nodes[len(self.members) :])

    def encode(self, context: Context) -> Tensor:
        nodes = locate(self.members, context.users)
        vectors = rows_at(self.nodes, np.maximum(nodes, 0))
        if len(rows := np.flatnonzero(context.fresh | (nodes < 0))):
            vectors[rows] = self.fold_in(nodes[rows], context.history.take(rows))
        return vectors

    def fold_in(self, nodes: Ints, history: Histories) -> Tensor:
        """A user's own vector, unless their node is -1, plus the mean of their items'."""
        known = torch.as_tensor(nodes >= 0, device=self.device)[:, None]
        weights = 1 / history.lengths[history.row]
        mean = weighted_rows(self.item_rows, history.item, history.offsets, weights)
        return mean + known * self.nodes[np.maximum(nodes, 0)]

    def as_source(self) -> Model[Any]:
        return SavedVectors.of(self.name, self.log, self.members, self.nodes.cpu().numpy())

    def state(self) -> State:
        # With the final vectors saved too, loading needs no graph.
        return {**super().state(), "vectors": self.nodes.cpu().numpy(), "members": self.members}

    def restore(self, log: EventLog, state: State) -> None:
        self._log = log
        self.restore_network(self.build(log, state["members"]), state)
        self.keep_vectors(torch.as_tensor(state["vectors"], device=self.device))


def _most_active(log: EventLog, count: int | None) -> Ints:
    """Buyers first, since only they are trained on. Most visitors of a large shop link nothing."""
    bought = np.bincount(log.history.row[log.is_target], minlength=len(log.users))
    return np.sort(np.lexsort((-log.history.lengths, bought == 0))[:count])


def _only(log: EventLog, users: Ints) -> EventLog:
    if len(users) == len(log.users):
        return log
    return replace(
        log, users=Vocabulary(log.users.take(users)), history=log.history.take(users), lines=None
    )
