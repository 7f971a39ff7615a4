"""A large log in shards of users, which are counted in turn or by the workers of a cluster.

Every statistic of the shop is written as a count of one shard, and a way to merge such counts.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from spectrarec.arrays import Ints, Mask
from spectrarec.data.histories import LATEST, Histories
from spectrarec.data.ids import Vocabulary
from spectrarec.data.lines import OrderLines

if TYPE_CHECKING:
    from spectrarec.data.events import EventLog


EVENTS_PER_SHARD = 12_000_000  # on one machine, where it bounds the memory that counting takes


class Workers(Protocol):
    @property
    def size(self) -> int: ...

    def shards_for(self, events: int) -> int: ...

    def map[Task, Result](
        self, work: Callable[[Task], Result], tasks: Sequence[Task], on_disk: bool = False
    ) -> Iterator[Result]:
        """The results in order. `on_disk` is for large ones that only go on to other tasks."""

    def stored[Result](self, value: Result) -> Result:
        """The same, with its arrays in a file until they are read."""

    def joined(
        self, parts: Sequence[EventLog], orders: Vocabulary | None
    ) -> tuple[Histories, OrderLines | None]:
        """The events of all parts' users, which this process never holds at once."""


@dataclass(frozen=True, eq=False)
class View:
    """A log's events before one moment, less some hidden ones. It copies none until it is read."""

    log: EventLog
    before: int = LATEST
    hidden: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # positions, ascending
    net: bool = False

    def shard(self, users: slice) -> Self:
        """Without ids or a catalogue, which counting does not need and workers would be sent."""
        log = self.log.of_users(users)
        start, end = self.log.history.offsets[[users.start, users.stop]]
        bare = replace(
            log,
            users=Vocabulary.nameless(len(log.users)),
            items=Vocabulary.nameless(len(log.items)),
            lines=log.lines and replace(log.lines, orders=None),
            catalogue=None,
        )
        own = self.hidden[slice(*self.hidden.searchsorted([start, end]))]
        return replace(self, log=bare, hidden=own - start)

    def read(self) -> EventLog:
        log = self.log
        if self.before != LATEST or len(self.hidden):
            keep = log.history.time < self.before
            keep[self.hidden] = False
            log = log.select(keep)
        return net_events(log) if self.net else log


@dataclass(frozen=True, eq=False)
class Population:
    """What a sample of users stands for. Its statistics are those of `view`, of all users."""

    view: View
    positions: Ints  # [the sample's events]: where each is in `view.log`

    def hiding(self, gone: Mask, time: Ints, before: int) -> Self:
        """Without the sample's events that are `gone`, or anybody's from `before` on."""
        before = min(before, self.view.before)
        hidden = np.sort(np.append(self.view.hidden, self.positions[gone & (time < before)]))
        return type(self)(replace(self.view, before=before, hidden=hidden), self.positions[~gone])


def net_events(shard: EventLog) -> EventLog:
    """`EventLog.net`, without a link to the shard that would keep both in memory."""
    return shard.select(shard.of_interest()) if shard.has_feedback else shard


def view_of(log: EventLog) -> View:
    """The events that a log's statistics are of."""
    return View(log) if log.shop is None else log.shop.view


def shard_users(log: EventLog) -> list[slice]:
    """Runs of users with about as many events each."""
    events = len(log)
    count = log.workers.shards_for(events) if log.workers else -(-events // EVENTS_PER_SHARD)
    starts = log.history.offsets.searchsorted(np.arange(1, count) * events // max(count, 1))
    return [slice(*ends) for ends in pairwise(sorted({0, *starts.tolist(), len(log.users)}))]


def is_one_shard(log: EventLog) -> bool:
    return log.shop is None and log.workers is None and len(log) <= EVENTS_PER_SHARD


def worker_count(log: EventLog) -> int:
    workers = view_of(log).log.workers
    return workers.size if workers else 1


def on_workers[Task, Result](
    log: EventLog, work: Callable[[Task], Result], tasks: Sequence[Task], on_disk: bool = False
) -> Iterator[Result]:
    """Map in order: on the log's workers or, if it has none, here."""
    workers = view_of(log).log.workers
    return workers.map(work, tasks, on_disk) if workers else map(work, tasks)


def by_shard[Result](
    log: EventLog, count: Callable[..., Result], *given: Any, on_disk: bool = False
) -> Iterator[Result]:
    """`count(shard, *given)` for each shard in order. It reads only the shard's own events."""
    view = view_of(log)
    if is_one_shard(log):
        return iter([count(log, *given)])
    shards = [*map(view.shard, shard_users(view.log))]
    return on_workers(log, partial(_counted, count, given), shards, on_disk)


def summed[Result](log: EventLog, count: Callable[..., Result], *given: Any) -> Result:
    return added_up(by_shard(log, count, *given))


def added_up[Result](counts: Iterable[Result]) -> Result:
    """Each is an array or a tuple of them. The first is changed."""
    return reduce(_added, counts)


def _counted[Result](count: Callable[..., Result], given: tuple[Any, ...], shard: View) -> Result:
    return count(shard.read(), *given)


def _added(total: Any, part: Any) -> Any:
    if isinstance(total, tuple):
        return tuple(map(_added, total, part, strict=True))
    total += part
    return total
