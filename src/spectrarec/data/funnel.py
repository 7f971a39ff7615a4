"""How often each behaviour on an item goes with its purchase."""

import numpy as np

from spectrarec.arrays import Floats, run_starts, sort_order
from spectrarec.data.events import EventLog


class Funnel:
    def __init__(self, log: EventLog) -> None:
        shape = (len(log.behaviors), len(log.items))
        keys, behavior = log.pair_keys(), log.history.behavior
        order = sort_order(keys, behavior)
        order = order[run_starts(keys[order], behavior[order])]
        pair = np.cumsum(run_starts(keys[order])) - 1
        bought = np.bincount(pair, log.is_target[order])[pair] > 0
        cell = behavior[order] * np.int64(shape[1]) + log.history.item[order]
        # Behaviours by items: how many users did it, and how many of those bought the item.
        self.users = np.bincount(cell, minlength=np.prod(shape)).reshape(shape)
        self.buyers = np.bincount(cell[bought], minlength=np.prod(shape)).reshape(shape)
        self.rates: Floats = (self.buyers.sum(1) + 0.5) / (self.users.sum(1) + 1)

    def item_rates(self, prior_users: float) -> Floats:
        """Each item's own rates, drawn towards the shop's."""
        rates: Floats = (self.buyers + prior_users * self.rates[:, None]) / (
            self.users + prior_users
        )
        return rates
