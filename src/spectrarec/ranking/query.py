"""What a model is asked: for whom, when, and which items may be listed."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final, Literal, Self, TypeAlias

import numpy as np

from spectrarec.arrays import Ints, Mask
from spectrarec.data.events import EventLog
from spectrarec.data.histories import DAY, Histories
from spectrarec.ranking.pairs import Pairs

LAST_EVENT: Final = "last-event"
# A time, just after each user's own last event, or None for the newest event known.
Moment: TypeAlias = int | Literal["last-event"] | None


@dataclass(frozen=True, eq=False)
class Filters:
    k: int
    hidden: Mask  # per behaviour: leave out the items on which the user did this
    allowed: Mask | None = None  # per item

    @classmethod
    def usual(cls, log: EventLog, k: int) -> Self:
        return cls(k, np.isin(log.behaviors, log.settled))


@dataclass(frozen=True, eq=False)
class Query:
    """A row per list."""

    users: Ints  # positions in the model's log; negative for a guest
    history: Histories  # with any fresh events
    fresh: Mask  # rows whose history holds more than the model's log does
    at: Ints
    filters: Filters

    @classmethod
    def of(
        cls,
        log: EventLog,
        users: Ints,
        filters: Filters,
        at: Moment = None,
        events: Histories | None = None,
    ) -> Self:
        known = log.history.take(users)
        history = known if events is None else known.merge(events)
        if at == LAST_EVENT:
            moments = history.last_times(default=log.newest)
        else:
            moments = np.full(len(users), asking_time(log, at, events), np.int64)
            if at is None and events is not None:
                moments = np.maximum(moments, events.last_times(default=log.newest))
        return cls(users, history, history.lengths > known.lengths, moments, filters)

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: Ints) -> Self:
        history = self.history.take(rows)
        return type(self)(self.users[rows], history, self.fresh[rows], self.at[rows], self.filters)

    def asking(self, filters: Filters) -> Self:
        return replace(self, filters=filters)

    @cached_property
    def past(self) -> Histories:
        """The events up to the moment of asking: the input of a model that uses time."""
        happened = self.history.time <= self.at[self.history.row]
        return self.history if happened.all() else self.history.select(happened)

    @cached_property
    def excluded(self) -> Pairs:
        hide = self.filters.hidden[self.history.behavior]
        return Pairs.of(len(self), self.history.row[hide], self.history.item[hide])


def asking_time(log: EventLog, at: Moment, events: Histories | None) -> int:
    """The time given; or else the newest known, in the log or among the fresh events."""
    if isinstance(at, int) and log.timed:
        return at
    return log.newest if events is None else newest_believable(log, events.time)


def newest_believable(log: EventLog, times: Ints) -> int:
    """One user's wrong clock must not move the present for everyone."""
    tomorrow = max(log.newest, time.time_ns() // 1000) + DAY
    return int(times[times < tomorrow].max(initial=log.newest))
