"""Held-out purchases in a model's own positions, and where lists hit them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from spectrarec.arrays import Floats, Ints, Mask, distinct
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Histories
from spectrarec.data.pairs import Pairs
from spectrarec.data.splits import Cut
from spectrarec.errors import InputError
from spectrarec.evaluation.metrics import per_user
from spectrarec.evaluation.protocols import COMING_DAYS, HELD_OUT, LIVE
from spectrarec.pipeline.answer import Scorer, answer
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.lists import ScoredLists
from spectrarec.pipeline.request import LAST_EVENT, Request

_STRAY_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A row per user who has a held-out purchase."""

    users: Ints  # negative for a user whom the model does not know
    truth: Pairs  # an item that the model does not know has a position past its catalogue
    at: str | None  # LAST_EVENT, or None for the newest event of the log
    events: Histories | None = None  # fresh events, which come with the request

    @classmethod
    def of(cls, log: EventLog, later: EventLog) -> Self:
        """The target events of `later`, for a model that has learned from `log`.

        If more than a stray few of them precede the log's end, each user was cut at a moment of
        their own, and is asked about just after their last event.
        """
        if later.target != log.target:
            raise InputError(
                f"The held-out events have the target {later.target!r}, "
                f"but the model predicts {log.target!r}."
            )
        later = later.net
        user, item = later.history.row[later.is_target], later.history.item[later.is_target]
        users = distinct(user)
        row = np.searchsorted(users, user)
        if later.users is not log.users:
            users = log.users.find(later.users.text)[users]
            item = log.items.extend(later.items).find(later.items.text)[item]
        interleaved = before_the_end(log, later) > max(_STRAY_SHARE * len(user), len(user) > 1)
        return cls(users, Pairs.of(len(users), row, item), LAST_EVENT if interleaved else None)

    @classmethod
    def after(cls, cut: Cut) -> Self:
        """The cut's purchases that a list may hold, of the users who have visible events."""
        visible = cut.visible.net
        held = cls.of(visible, cut.held_out)
        return held.take(visible.history.lengths[held.users] > 0).listable(visible)

    def protocol(self, log: EventLog) -> str:
        return HELD_OUT if not log.timed else LIVE if self.at else COMING_DAYS

    def __len__(self) -> int:
        return len(self.users)

    def take(self, keep: Mask) -> Self:
        kept = keep[self.truth.row]
        row = (np.cumsum(keep) - 1)[self.truth.row[kept]]
        truth = Pairs.of(int(keep.sum()), row, self.truth.item[kept])
        events = self.events and self.events.take(np.flatnonzero(keep))
        return type(self)(self.users[keep], truth, self.at, events)

    def listable(self, log: EventLog, rows: Mask | None = None) -> Self:
        """Without the purchases that lists leave out by default, in the marked rows or in all."""
        new = ~self.excluded(Context.of(log, self.request(log, 1)))
        if rows is not None:
            new |= ~rows[self.truth.row]
        truth = Pairs(self.truth.rows, self.truth.keys[new])
        return replace(self, truth=truth).take(truth.lengths > 0)

    def sample(self, size: int, rng: np.random.Generator) -> Self:
        return self.take(rng.permutation(len(self)) < size)

    def request(self, log: EventLog, k: int, **options: Any) -> Request:
        """For these users' lists. The options are those of `Request.of`.

        Today's stock says nothing about the days in which the purchases were made.
        """
        options.setdefault("at", self.at)
        return Request.of(
            log, self.users, k, events=self.events, include_out_of_stock=True, **options
        )

    def excluded(self, context: Context) -> Mask:
        """Marks the held-out pairs that the constraints keep out of the lists."""
        items = context.constraints.excluded
        return Pairs.of(len(self), items.row, items.item).find(self.truth.row, self.truth.item) >= 0

    def measure(self, model: Scorer, metric: str) -> float:
        """One metric, such as "ndcg@10", of the lists that the model would serve."""
        name, k = metric.split("@")
        return float(self.per_user(model, int(k))[name].mean()) if len(self) else 0.0

    def per_user(self, model: Scorer, k: int) -> dict[str, Floats]:
        lists = answer(model, self.request(model.log, k)).lists
        return per_user(hits(lists, self.truth, k), self.truth.lengths, k)


def before_the_end(log: EventLog, later: EventLog) -> int:
    """How many of the purchases in `later` precede the newest event of `log`."""
    if not (log.timed and later.timed):
        return 0
    return int(np.count_nonzero(later.history.time[later.is_target] < log.newest))


def hits(lists: ScoredLists, truth: Pairs, depth: int) -> Mask:
    """[rows, depth]: where a list holds one of its user's held-out items."""
    table = np.zeros((truth.rows, depth), bool)
    row, rank = lists.row, lists.rank
    found = (truth.find(row, lists.item) >= 0) & (rank <= depth)
    table[row[found], rank[found] - 1] = True
    return table
