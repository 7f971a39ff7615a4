"""Adding later events to a log, a shard of users at a time."""

from dataclasses import replace

import numpy as np

from spectrarec.cluster.joining import joined_log
from spectrarec.cluster.workers import ShardWorkers
from spectrarec.data.changes import linked, without_events
from spectrarec.data.events import EventLog
from spectrarec.data.ids import Vocabulary
from spectrarec.data.reading.later import Cancelled
from spectrarec.data.shards import shard_users
from spectrarec.models.updating import Merged, merged


def merged_by_shards(log: EventLog, later: EventLog, cancelled: Cancelled) -> Merged:
    """`merged`, by the log's workers. New users join the last shard."""
    workers = log.workers
    assert isinstance(workers, ShardWorkers)
    anonymous, later = linked(log, later)
    # A shard knows no aliases, so everybody is called by their login.
    everyone = log.users.select(np.flatnonzero(~anonymous)).extend(later.users)
    logins = Vocabulary(everyone.take(everyone.find(later.users.text)))
    later, items = replace(later, users=logins), log.items.extend(later.items)
    cancelled = [(everyone.aliases.get(u, u), item, time) for u, item, time in cancelled]
    position = log.users.positions_of(logins)
    position[position < 0] = len(log.users) - 1
    tasks = [
        (
            replace(log.of_users(users), items=items, catalogue=None),
            anonymous[users],
            later.take_users(np.flatnonzero((users.start <= position) & (position < users.stop))),
            cancelled,
        )
        for users in shard_users(log)
    ]
    parts = [*workers.map(_merged, tasks, on_disk=True)]
    joined = joined_log(workers, [part.log for part in parts], items, log.behaviors)
    joined = replace(
        joined,
        users=Vocabulary(joined.users.ids, everyone.aliases),
        catalogue=log.catalogue and log.catalogue.aligned(items),
    )
    return Merged(joined, sum(part.voided for part in parts), sum(part.again for part in parts))


def _merged(task: tuple[EventLog, np.ndarray, EventLog, Cancelled]) -> Merged:
    shard, anonymous, later, cancelled = task
    found = merged(without_events(shard, anonymous[shard.history.row]), later, cancelled)
    log = found.log
    return found._replace(log=replace(log, lines=log.lines and log.lines.compact()))
