"""A model's log as it changes between trainings: events are added, and users are removed."""

from dataclasses import replace

import numpy as np
import polars as pl

from spectrarec.arrays import Mask, offsets_of
from spectrarec.data.events import EventLog
from spectrarec.data.ids import Vocabulary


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
        joining = replace(log.take_users(np.flatnonzero(anonymous)), catalogue=None).compact()
        names = Vocabulary(later.users.typed(logins[name] for name in joining.users.text))
        later = later.extend(replace(joining, users=names))
    return anonymous, later
