"""Held-out purchases in a model's own positions, and where lists hit them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from spectrarec.arrays import Ints, Mask, distinct
from spectrarec.data.events import EventLog
from spectrarec.data.pairs import Pairs
from spectrarec.errors import InputError
from spectrarec.evaluation.metrics import per_user
from spectrarec.pipeline.answer import Scorer, answer
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.lists import ScoredLists
from spectrarec.pipeline.request import LAST_EVENT, Request
from spectrarec.training.process_group import ProcessGroup


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A row per user who has a held-out purchase."""

    users: Ints  # negative for a user whom the model does not know
    truth: Pairs  # an item that the model does not know has a position past its catalogue
    at: str | None  # LAST_EVENT, or None for the newest event of the log

    @classmethod
    def of(cls, log: EventLog, later: EventLog) -> Self:
        """The target events of `later`, for a model that has learned from `log`.

        If they do not all follow the log, each user was cut at a moment of their own, and is
        asked about just after their last event.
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
        interleaved = log.timed and later.timed and later.time_span[0] < log.newest
        return cls(users, Pairs.of(len(users), row, item), LAST_EVENT if interleaved else None)

    def __len__(self) -> int:
        return len(self.users)

    def take(self, keep: Mask) -> Self:
        kept = keep[self.truth.row]
        row = (np.cumsum(keep) - 1)[self.truth.row[kept]]
        truth = Pairs.of(int(keep.sum()), row, self.truth.item[kept])
        return type(self)(self.users[keep], truth, self.at)

    def listable(self, log: EventLog) -> Self:
        """Without what a list leaves out by default, such as repeat purchases."""
        new = ~self.excluded(Context.of(log, self.request(log, 1)))
        truth = Pairs(self.truth.rows, self.truth.keys[new])
        return type(self)(self.users, truth, self.at).take(truth.lengths > 0)

    def sample(self, size: int, rng: np.random.Generator) -> Self:
        return self.take(rng.permutation(len(self)) < size)

    def request(self, log: EventLog, k: int, **options: Any) -> Request:
        """For these users' lists. The options are those of `Request.of`."""
        options.setdefault("at", self.at)
        return Request.of(log, self.users, k, **options)

    def excluded(self, context: Context) -> Mask:
        """Marks the held-out pairs that the constraints keep out of the lists."""
        items = context.constraints.excluded
        return Pairs.of(len(self), items.row, items.item).find(self.truth.row, self.truth.item) >= 0

    def measure(self, model: Scorer, metric: str, group: ProcessGroup | None = None) -> float:
        """One metric, such as "ndcg@10", of the lists that the model would serve."""
        name, k = metric.split("@")
        group = group or ProcessGroup()
        own = self.take(np.arange(len(self)) % group.size == group.rank)
        return group.mean(own.measures(model, int(k))[name] if len(own) else 0.0, len(own))

    def measures(self, model: Scorer, k: int) -> dict[str, float]:
        lists = answer(model, self.request(model.log, k)).lists
        figures = per_user(hits(lists, self.truth, k), self.truth.lengths, k)
        return {name: float(values.mean()) for name, values in figures.items()}


def hits(lists: ScoredLists, truth: Pairs, depth: int) -> Mask:
    """[rows, depth]: where a list holds one of its user's held-out items."""
    table = np.zeros((truth.rows, depth), bool)
    row, rank = lists.row, lists.rank
    found = (truth.find(row, lists.item) >= 0) & (rank <= depth)
    table[row[found], rank[found] - 1] = True
    return table
