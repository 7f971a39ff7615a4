"""How often each behaviour on an item goes with its purchase."""

from typing import NamedTuple

import numpy as np

from spectrarec.arrays import Floats, Ints
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Events
from spectrarec.data.shards import summed
from spectrarec.jit import compiled


class Funnel(NamedTuple):
    users: Ints  # [behaviours, items]: how many users did it
    buyers: Ints  # [behaviours, items]: how many of those bought the item

    @staticmethod
    def of(log: EventLog) -> Funnel:
        return Funnel(*summed(log, _funnel))

    @property
    def rates(self) -> Floats:
        """[behaviours]"""
        rates: Floats = (self.buyers.sum(1) + 0.5) / (self.users.sum(1) + 1)
        return rates

    def item_rates(self, prior_users: float) -> Floats:
        """[behaviours, items]: each item's own rates, shrunk towards the shop's."""
        rates: Floats = (self.buyers + prior_users * self.rates[:, None]) / (
            self.users + prior_users
        )
        return rates


def _funnel(shard: EventLog) -> tuple[Ints, Ints]:
    return _count(shard.history.arrays, len(shard.behaviors), len(shard.items))


@compiled
def _count(events: Events, behaviors: int, items: int) -> tuple[Ints, Ints]:
    users, buyers = np.zeros((behaviors, items), np.int32), np.zeros((behaviors, items), np.int32)
    last_user = np.zeros((behaviors, items), np.int32)  # numbered from 1
    target = behaviors - 1
    for user in range(1, len(events.offsets)):
        # Purchases are counted first, so that the second pass knows what the user bought.
        for purchases in (True, False):
            for e in range(events.offsets[user - 1], events.offsets[user]):
                behavior, item = events.behavior[e], events.item[e]
                if (behavior == target) == purchases and last_user[behavior, item] != user:
                    last_user[behavior, item] = user
                    users[behavior, item] += 1
                    buyers[behavior, item] += last_user[target, item] == user
    return users, buyers
