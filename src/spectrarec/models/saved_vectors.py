"""A graph model's final vectors, which answer for it in the hybrid model without torch."""

from typing import Self

import numpy as np

from spectrarec.arrays import Floats, Ints
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Events
from spectrarec.jit import compiled
from spectrarec.models.contract import Change, State
from spectrarec.models.similarity.weights import NEWEST_EVENTS, weighted_events
from spectrarec.models.vectors import ItemVectors, VectorRecommender
from spectrarec.options import Options
from spectrarec.pipeline.constraints import Constraints
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.lists import weighted_sums

_DECAY = 0.5


class SavedVectors(VectorRecommender[Options]):
    """A user without a trained vector gets the weighted sum of their items' vectors."""

    members: Ints  # the users who have one
    users: Floats  # [members, dim]

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    @classmethod
    def of(cls, name: str, log: EventLog, members: Ints, nodes: Floats) -> Self:
        """`nodes` is [members + items, dim], and `members` the users who have a node."""
        source, (users, items) = cls(name), np.split(nodes, [len(members)])
        source.restore(log, {"members": members, "users": users, "items": items})
        return source

    def index(self, log: EventLog) -> None:
        super().index(log)
        if new := len(log.items) - len(self.items.rows):
            self.items = ItemVectors(np.pad(self.items.rows, ((0, new), (0, 0))))
        self._node = np.full(len(log.users), -1, np.int32)
        self._node[self.members] = np.arange(len(self.members))

    def carry_over(self, change: Change) -> None:
        members = change.users[self.members]
        self.members, self.users = members[members >= 0], self.users[members >= 0]
        self.index(change.log)

    def state(self) -> State:
        return {"members": self.members, "users": self.users, "items": self.items.rows}

    def restore(self, log: EventLog, state: State) -> None:
        self.members, self.users, self.items = (
            state["members"],
            state["users"],
            ItemVectors(state["items"]),
        )
        self.index(log)

    def candidates(self, context: Context, constraints: Constraints) -> None:
        """Its own candidates gain nothing on validation, so it only describes the others."""

    def user_vectors(self, context: Context) -> Floats:
        target = self.log.target_index
        return _user_vectors(
            context.users,
            self._node,
            self.users,
            context.events,
            context.moments_after,
            target,
            self.items.rows,
        )


@compiled
def _user_vectors(
    users: Ints,
    node: Ints,
    trained: Floats,
    events: Events,
    moments_after: Ints,
    target: int,
    items: Floats,
) -> Floats:
    vectors = weighted_sums(
        weighted_events(events, moments_after, target, _DECAY, NEWEST_EVENTS), items
    )
    for row, user in enumerate(users):
        if user >= 0 and node[user] >= 0:
            for d in range(vectors.shape[1]):
                vectors[row, d] = trained[node[user], d]
    return vectors
