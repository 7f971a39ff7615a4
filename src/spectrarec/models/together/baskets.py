"""Baskets: the items that were bought together."""

from typing import NamedTuple

import numpy as np

from spectrarec.arrays import Ints, run_starts
from spectrarec.data.events import EventLog
from spectrarec.data.histories import SECOND
from spectrarec.data.lines import NO_LINES
from spectrarec.jit import item_marks
from spectrarec.pipeline.lists import ItemLists, ScoredLists, added

_CHECKOUT = 60 * SECOND  # a tracker stamps the lines of one order a moment apart
_LEAST_SHARE = 0.05  # of the purchases: those that have company in their basket


class Baskets(NamedTuple):
    items: ItemLists
    user: Ints  # [baskets]
    time: Ints  # [baskets]
    are_orders: bool  # or else each holds all that a user has ever bought


def baskets_of(log: EventLog) -> Baskets:
    """Orders; without order ids, purchases at one moment; and if those are lonely, users."""
    bought, history = np.flatnonzero(log.is_target), log.history
    user, time = history.row[bought], history.time[bought]
    order = (log.lines or NO_LINES).get("order", len(log))[bought]
    starts = run_starts(user)
    starts[1:] |= np.diff(time) > (min(_CHECKOUT, log.visit_pause) if log.dated else 0)
    key = np.where(order >= 0, len(bought) + 1 + order.astype(np.int64), starts.cumsum())
    orders = _grouped(log, bought, user * np.int64(key.max(initial=0) + 1) + key, True)
    sizes = orders.items.lengths
    if (log.timed or (order >= 0).any()) and sizes[sizes > 1].sum() > _LEAST_SHARE * len(bought):
        return orders
    return _grouped(log, bought, user, False)


def _grouped(log: EventLog, events: Ints, key: Ints, are_orders: bool) -> Baskets:
    order = np.argsort(key, kind="stable")
    events, starts = events[order], np.flatnonzero(run_starts(key[order]))
    lines = ItemLists(np.append(starts, len(events)), log.history.item[events])
    items = added(lines.scored(), ScoredLists.empty(len(starts)), item_marks(len(log.items))).items
    first = events[starts]
    return Baskets(items, log.history.row[first], log.history.time[first], are_orders)
