"""A model's log as it changes between trainings: events are added, and users are removed."""

from dataclasses import replace

import numpy as np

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
    logins = later.users.aliases
    anonymous = np.zeros(len(log.users), bool)
    if logins:
        anonymous[:] = [name in logins for name in log.users.text]
    if not anonymous.any():
        return log.extend(later)
    theirs = anonymous[log.history.row]
    joining = without_events(log, ~theirs)
    names = Vocabulary(later.users.typed(logins[name] for name in joining.users.text))
    return without_events(log, theirs).extend(later).extend(replace(joining, users=names))
