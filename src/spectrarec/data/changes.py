"""Changing what a log holds: adding events or a catalogue, and removing users and items."""

from dataclasses import replace

import numpy as np
import polars as pl

from spectrarec.arrays import Mask, offsets_of
from spectrarec.data.catalogue import Catalogue
from spectrarec.data.events import EventLog
from spectrarec.data.ids import Vocabulary
from spectrarec.data.lines import NO_LINES
from spectrarec.data.shards import summed


def without_events(log: EventLog, gone: Mask) -> EventLog:
    """Nor the users and orders that then have none. Items keep their positions."""
    if not gone.any():
        return log
    log = log.select(~gone)
    active = np.flatnonzero(log.history.lengths)
    return replace(
        log,
        users=log.users.select(active),
        history=replace(log.history, offsets=offsets_of(log.history.lengths[active])),
        lines=log.lines and log.lines.compact(),
    )


def with_events(log: EventLog, later: EventLog) -> EventLog:
    """Each counted once. An anonymous user whom `later` links to a login joins that login."""
    anonymous, later = linked(log, later)
    if anonymous.any():
        log = without_events(log, anonymous[log.history.row])
    return log.extend(later)


def linked(log: EventLog, later: EventLog) -> tuple[Mask, EventLog]:
    """[users]: those whom `later` links to a login; and `later`, with their events too."""
    logins, anonymous = later.users.aliases, np.zeros(len(log.users), bool)
    if logins:
        anonymous = Vocabulary(pl.Series([*logins])).positions_of(log.users) >= 0
    if anonymous.any():
        joining = compact(replace(log.take_users(np.flatnonzero(anonymous)), catalogue=None))
        names = Vocabulary(later.users.typed(logins[name] for name in joining.users.text))
        later = later.extend(replace(joining, users=names))
    return anonymous, later


def with_catalogue(log: EventLog, catalogue: Catalogue) -> EventLog:
    """The items that only the catalogue has are appended, so that they can be listed."""
    wanted, dropped = catalogue.described.copy(), catalogue.ids.find(log.rules.drop_item)
    wanted[dropped[dropped >= 0]] = False
    items = log.items.extend(catalogue.ids.select(np.flatnonzero(wanted)))
    mode = log.mode & catalogue.mode
    return replace(log, items=items, catalogue=catalogue.aligned(items), mode=mode, gross=None)


def compact(log: EventLog) -> EventLog:
    """The same events, without users and items that have none. The catalogue's items stay."""
    active = log.history.lengths > 0
    touched = (log.item_events > 0) | (log.catalogue.described if log.catalogue else False)
    lines = log.lines
    if lines and lines.orders is not None:
        lines = lines.of_orders(summed(log, _used_orders, len(lines.orders)))
    if active.all() and touched.all():
        return log if lines is log.lines else replace(log, lines=lines)
    position = np.cumsum(touched, dtype=np.int32) - 1
    history = replace(
        log.history,
        offsets=offsets_of(log.history.lengths[active]),
        item=position[log.history.item],
    )
    users = log.users.select(np.flatnonzero(active))
    items = log.items.select(np.flatnonzero(touched))
    catalogue = log.catalogue and log.catalogue.aligned(items)
    return replace(log, users=users, items=items, history=history, lines=lines, catalogue=catalogue)


def _used_orders(shard: EventLog, orders: int) -> Mask:
    return (shard.lines or NO_LINES).used_orders(orders)
