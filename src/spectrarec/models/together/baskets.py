"""Baskets: the items that were bought together."""

from typing import NamedTuple

import numpy as np

from spectrarec.arrays import Ints, rows_of, run_starts
from spectrarec.data.events import EventLog
from spectrarec.data.histories import SECOND
from spectrarec.data.lines import NO_LINES
from spectrarec.data.shards import summed
from spectrarec.jit import item_marks
from spectrarec.pipeline.lists import ItemLists, ScoredLists, added

_CHECKOUT = 60 * SECOND  # a tracker stamps the lines of one order a moment apart
_LEAST_SHARE = 0.05  # of the purchases: those that have company in their basket


class Baskets(NamedTuple):
    items: ItemLists
    user: Ints  # [baskets]
    time: Ints  # [baskets]


def has_orders(log: EventLog) -> bool:
    """Whether enough purchases have company in their order. If not, a basket is a user's."""
    accompanied, purchases, with_ids = summed(log, _in_company, checkout_pause(log))
    return bool((log.timed or with_ids) and accompanied > _LEAST_SHARE * purchases)


def checkout_pause(log: EventLog) -> int:
    return min(_CHECKOUT, log.visit_pause) if log.dated else 0


def baskets_of(log: EventLog, pause: int | None) -> Baskets:
    """Orders; without order ids, purchases at most `pause` apart; and if that is None, users."""
    bought, history = np.flatnonzero(log.is_target), log.history
    user, time = rows_of(history.count_by_row(log.is_target)), history.time[bought]
    if pause is None:
        return _grouped(log, bought, user, user)
    order = _order_ids(log, bought)
    starts = run_starts(user)
    starts[1:] |= np.diff(time) > pause
    key = np.where(order >= 0, len(bought) + 1 + order.astype(np.int64), starts.cumsum())
    return _grouped(log, bought, user, user * np.int64(key.max(initial=0) + 1) + key)


def _order_ids(log: EventLog, events: Ints) -> Ints:
    return (log.lines or NO_LINES).select(events).get("order", len(events))


def _in_company(shard: EventLog, pause: int) -> tuple[int, ...]:
    sizes, bought = baskets_of(shard, pause).items.lengths, np.flatnonzero(shard.is_target)
    return int(sizes[sizes > 1].sum()), len(bought), int((_order_ids(shard, bought) >= 0).sum())


def _grouped(log: EventLog, events: Ints, user: Ints, key: Ints) -> Baskets:
    order = np.argsort(key, kind="stable")
    events, starts = events[order], np.flatnonzero(run_starts(key[order]))
    lines = ItemLists(np.append(starts, len(events)), log.history.item[events])
    items = added(lines.scored(), ScoredLists.empty(len(starts)), item_marks(len(log.items))).items
    return Baskets(items, user[order[starts]], log.history.time[events[starts]])
