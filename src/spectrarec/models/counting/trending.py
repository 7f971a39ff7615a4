"""What the whole shop was doing just before the moment of asking."""

import numpy as np

from spectrarec.arrays import Floats, Ints, sort_order
from spectrarec.data.events import EventLog
from spectrarec.models.base import Recommender
from spectrarec.models.contract import Opinion
from spectrarec.options import Options, option
from spectrarec.ranking.pairs import Pairs, Shortlist
from spectrarec.ranking.query import Query
from spectrarec.ranking.topk import Scores, in_one_order

_CHARTS = 32
_SHARES = (1 / 128, 1 / 16, 1 / 3)


class TrendingOptions(Options):
    share: float = option(
        0.1, "Look back over this share of all purchases.", gt=0, le=1, tune=(0.01, 0.03, 0.1, 0.3)
    )


class Timeline:
    """Counts events between two moments. Time is measured in events, which suits any shop."""

    def __init__(self, item: Ints, time: Ints, items: int) -> None:
        order = sort_order(time)
        self.times, self.items = time[order], item[order]
        self._stride = np.int64(len(item) + 1)
        self._keys = np.sort(self.items * self._stride + np.arange(len(item)))
        self._firsts = np.searchsorted(self._keys, np.arange(items) * self._stride)

    def position(self, at: Ints) -> Ints:
        return np.searchsorted(self.times, at, "right")

    def look_back(self, end: Ints, share: float) -> Ints:
        """An earlier position, never between events of one time."""
        if not len(self.times):
            return end
        start = np.maximum(end - max(int(share * len(self.times)), 1), 0)
        return np.searchsorted(self.times, self.times[start])

    def counts(self, item: Ints, position: Ints) -> Ints:
        """How many events each item had before each position."""
        counts: Ints = (
            np.searchsorted(self._keys, item * self._stride + position) - self._firsts[item]
        )
        return counts

    def nth(self, item: Ints, number: Ints) -> Ints:
        """The position of one of each item's events."""
        index = np.clip(self._firsts[item] + number, 0, len(self._keys) - 1)
        position: Ints = self._keys[index] % self._stride
        return position


class Trending(Recommender[TrendingOptions]):
    """The best-sellers of the latest stretch of time; of all time, without timestamps."""

    name = "trending"
    options_type = TrendingOptions

    def observe(self, log: EventLog) -> None:
        super().observe(log)
        history, items = log.history, len(log.items)
        self.events = Timeline(history.item, history.time, items)
        bought = log.first_purchases
        self.purchases = Timeline(history.item[bought], history.time[bought], items)
        self._charts: dict[int, tuple[Ints, Floats]] = {}

    def cells(self, query: Query) -> Ints:
        return np.minimum(query.history.lengths, len(self.log.items)) + query.filters.k

    def score(self, query: Query) -> Scores:
        """Each row gets the newest of a fixed set of charts that ends by its moment."""
        charts = self.purchases.position(query.at) * _CHARTS // max(len(self.purchases.times), 1)
        parts = []
        for chart in np.unique(charts):
            rows = np.flatnonzero(charts == chart)
            block = query if len(rows) == len(query) else query.take(rows)
            part = in_one_order(*self._chart(int(chart)), block)
            parts.append(Shortlist(rows[part.row], part.item, part.score))
        joined = Shortlist.joined(parts)
        return joined.select(sort_order(joined.row))

    def consult(self, query: Query) -> Opinion:
        return TrendOpinion(self, query)

    def _chart(self, number: int) -> tuple[Ints, Floats]:
        if number not in self._charts:
            line, items = self.purchases, len(self.log.items)
            end = number * len(line.times) // _CHARTS
            start = line.look_back(np.array([end]), self.options.share)[0]
            lately, ever = (np.bincount(line.items[s:end], minlength=items) for s in (start, 0))
            scores = (lately + ever / (ever.max() + 1)).astype(np.float32)
            self._charts[number] = np.argsort(-scores, kind="stable").astype(np.int32), scores
        return self._charts[number]


class TrendOpinion(Opinion):
    model: Trending

    def evidence(self, pairs: Pairs) -> list[Floats]:
        """Recent counts, and how long ago an item first and last had an event."""
        if not self.model.log.timed:
            return []
        order = sort_order(pairs.item)  # binary searches are much faster in order
        row, item = pairs.row[order], pairs.item[order]
        columns: list[Ints | Floats] = []
        for line in (self.model.purchases, self.model.events):
            end = line.position(self.query.at)
            until = line.counts(item, end[row])
            columns += [until - line.counts(item, line.look_back(end, s)[row]) for s in _SHARES]
        scale = 1000 / len(line.times)
        for number in (0 * until, until - 1):
            columns.append(np.where(until > 0, end[row] - line.nth(item, number), 0) * scale)
        values = np.empty((len(columns) + 1, len(pairs)), np.float32)
        values[:, order] = [*columns, until]
        return [*np.log1p(values)]
