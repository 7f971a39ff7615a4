"""The user's own events: what they touched, by behaviour and by recency."""

from typing import Any, ClassVar

import numpy as np

from spectrarec.arrays import Floats, Ints, Mask, run_starts
from spectrarec.data.events import EventLog
from spectrarec.data.funnel import Funnel
from spectrarec.data.histories import HOUR, SECOND, Histories
from spectrarec.models.base import Recommender
from spectrarec.models.contract import Opinion
from spectrarec.models.counting.weights import DecayOptions
from spectrarec.ranking.pairs import Pairs, Shortlist
from spectrarec.ranking.query import Query
from spectrarec.ranking.topk import Scores

_LONGEST = 21  # the log of about forty years, in seconds


class RecentOptions(DecayOptions):
    DEFAULTS: ClassVar[dict[str, Any]] = {"decay": 1.0}


class Recent(Recommender[RecentOptions]):
    """Touched items, weighted by recency and by how often such an event leads to a purchase."""

    name = "recent"
    options_type = RecentOptions

    def observe(self, log: EventLog) -> None:
        super().observe(log)
        self.funnel = Funnel(log)
        self.rates = self.funnel.item_rates(prior_users=30)
        rates = [self.funnel.item_rates(prior_users=3)[:-1], self.rates[:-1]]
        self.item_features = np.log(
            np.concatenate([1 + self.funnel.users, *rates]), dtype=np.float32
        )

    def consult(self, query: Query) -> Opinion:
        return OwnEvents(self, query)

    def cells(self, query: Query) -> Ints:
        return 10 * query.history.lengths

    def score(self, query: Query) -> Shortlist:
        past = query.past
        touched = Pairs.of(len(query), past.row, past.item)
        weight = (
            self.rates[past.behavior, past.item] / (1 + past.moments_after) ** self.options.decay
        )
        score = np.bincount(touched.find(past.row, past.item), weight, len(touched))
        return Shortlist(touched.row, touched.item, score.astype(np.float32))


class OwnEvents(Opinion):
    """Evidence about the pair's own events, about the user's habits, and about the item's."""

    model: Recent

    def proposals(self, query: Query) -> Scores:
        return Shortlist.empty()  # touched items are candidates in any case

    def evidence(self, pairs: Pairs) -> list[Floats]:
        past, behaviors = self.query.past, len(self.model.log.behaviors)
        touched = Pairs.of(len(past), past.row, past.item)
        own = touched.find(past.row, past.item)
        # Behaviours by touched pairs. The extra last column stands for every untouched pair.
        shape = (behaviors, len(touched) + 1)
        cell = past.behavior * np.int64(shape[1]) + own
        counts = np.bincount(cell, minlength=shape[0] * shape[1]).reshape(shape)
        rule = np.log1p(1000 * np.append(self.model.score(self.query).score, 0))
        of_pair = [rule, *np.log1p(counts), counts.any(0), counts[-1] > 0]
        of_user = self._habits(touched, counts[:, :-1] > 0)
        if self.model.log.timed:
            of_pair += self._timing(past, own, cell, shape)
            of_user += self._pace(past)
        return [
            *np.array(of_pair, np.float32).take(touched.find(pairs.row, pairs.item), axis=1),
            *np.array(of_user, np.float32).repeat(pairs.lengths, axis=1),
            *self.model.item_features.take(pairs.item, axis=1),
        ]

    def _habits(self, touched: Pairs, did: Mask) -> list[Floats]:
        """Per behaviour: on how many items, how many of them unbought, and its conversion."""

        def per_user(marks: Mask) -> Floats:
            return np.array([np.bincount(touched.row, each, touched.rows) for each in marks])

        items, bought = per_user(did), per_user(did & did[-1])
        rates = (bought + 3 * self.model.funnel.rates[:, None]) / (items + 3)
        explained = (bought[:-1] + 0.5) / (items[-1] + 1)
        return [*np.log1p(items), *np.log1p(items - bought)[:-1], *np.log(rates[:-1]), *explained]

    def _timing(
        self, past: Histories, own: Ints, cell: Ints, shape: tuple[int, int]
    ) -> list[Floats]:
        age = (self.query.at[past.row] - past.time) / SECOND
        lag = (past.time[past.offsets[1:][past.row] - 1] - past.time) / SECOND
        recency = 1 / (1 + past.moments_after)
        purchases = np.cumsum(past.behavior == shape[0] - 1)
        purchases_after = purchases[past.offsets[1:][past.row] - 1] - purchases

        def newest(values: Floats, slots: Ints = own, size: int = shape[1]) -> Floats:
            table = np.zeros(size, np.float32)
            table[slots] = values  # events are oldest first, so the newest is written last
            return table

        size = shape[0] * shape[1]
        return [
            *newest(np.sqrt(recency), cell, size).reshape(shape),
            *newest(_LONGEST - np.log1p(age), cell, size).reshape(shape),
            *np.log1p(np.bincount(cell, recency, size).reshape(shape)),
            newest(recency),
            newest(1 / (1 + past.events_after)),
            newest(_LONGEST - np.log1p(lag)),
            newest(1 / (1 + purchases_after)),
            newest((_LONGEST - np.log1p(age))[::-1], own[::-1]),
            np.log1p(np.bincount(own, run_starts(past.time, own), shape[1])),
        ]

    def _pace(self, past: Histories) -> list[Floats]:
        """How long ago the user last came and last bought, and how busy that visit was."""
        at, rows = self.query.at, len(past)
        bought = past.select(past.behavior == len(self.model.log.behaviors) - 1)
        last = past.last_times(default=0)
        waits = [np.where(h.lengths > 0, at - h.last_times(0), 0) / SECOND for h in (past, bought)]
        in_last_hour = np.bincount(past.row, past.time > last[past.row] - HOUR, rows)
        moments = np.bincount(past.row, past.moment_starts, rows)
        return [*np.log1p([*waits, in_last_hour, moments]), waits[0] == 0]
