"""What the whole shop was doing just before the moment of asking."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spectrarec.arrays import Floats, Ints, Number, offsets_of
from spectrarec.data.events import EventLog
from spectrarec.jit import compiled
from spectrarec.models.base import Recommender
from spectrarec.options import Options, option
from spectrarec.pipeline.caps import Caps
from spectrarec.pipeline.constraints import Constraints
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.lists import ItemLists, ScoredLists
from spectrarec.pipeline.selection import Scores, first_allowed_of

_SNAPSHOTS = 32
_WINDOWS = (1 / 128, 1 / 16, 1 / 3)  # as shares of all events
_FEATURES = (
    *(
        f"{kind}.{window}"
        for kind in ("purchases", "events")
        for window in ("short", "medium", "long")
    ),
    *("since_first_event", "since_last_event", "events.all"),
)


class TrendingOptions(Options):
    share: float = option(
        0.1, "Look back over this share of all purchases.", gt=0, le=1, tune=(0.01, 0.03, 0.1, 0.3)
    )


class Timeline(NamedTuple):
    """The shop's events in order of time. Time is measured in events, which suits any shop."""

    times: Ints  # [events], ascending
    items: Ints  # [events], in the same order
    offsets: Ints  # [items + 1]: where each item's events start in `positions`
    positions: Ints  # [events]: indexes of `times`, grouped by item and ascending

    @staticmethod
    def of(item: Ints, time: Ints, items: int) -> "Timeline":
        order = np.argsort(time, kind="stable")
        offsets = offsets_of(np.bincount(item, minlength=items))
        return Timeline(time[order], item[order], offsets, _group(item[order], offsets))


class Trending(Recommender[TrendingOptions]):
    """The best-sellers of the latest stretch of time; of all time, without timestamps."""

    name = "trending"
    options_type = TrendingOptions

    def index(self, log: EventLog) -> None:
        super().index(log)
        history, items, bought = log.history, len(log.items), log.first_purchases
        self.purchases = Timeline.of(history.item[bought], history.time[bought], items)
        self.sales = self.purchases  # what makes a best-seller: repeats too, where lists hold them
        if log.lists_repeats:
            bought = np.flatnonzero(log.is_target)
            self.sales = Timeline.of(history.item[bought], history.time[bought], items)
        # Best-seller lists at evenly spaced moments, each filled in when it is first needed.
        self._orders = np.empty((_SNAPSHOTS + 1, items), np.int32)
        self._scores = np.empty((_SNAPSHOTS + 1, items), np.float32)
        # A snapshot holds from the time of its last purchase on.
        ends = -(-np.arange(1, _SNAPSHOTS + 1) * len(bought) // _SNAPSHOTS)
        self._snapshot_ends = self.sales.times[ends[ends > 0] - 1]
        self._filled: set[int] = set()
        if log.timed:
            self.activity = Timeline.of(history.item, history.time, items)
            # Nearly every request is about the present, so its features are counted once.
            self._present = np.empty((len(_FEATURES), items), np.float32)
            everything = np.arange(items, dtype=np.int32)
            _count(self.purchases, self.activity, log.newest, everything, self._present, 0)

    def memory_per_row(self, k: int) -> int:
        return 2 * k

    def score(self, context: Context) -> Scores:
        return self._best_sellers(context.at, context.constraints, context.caps)

    def candidates(self, context: Context, constraints: Constraints) -> Scores:
        return self._best_sellers(context.at, constraints, None)

    @property
    def feature_names(self) -> Sequence[str]:
        return _FEATURES if self.log.timed else ()

    def features(self, context: Context, candidates: ItemLists, out: Floats) -> None:
        _features(
            self.purchases,
            self.activity,
            self._present,
            self.log.newest,
            context.at,
            candidates,
            out,
        )
        np.log1p(out, out=out)

    def _best_sellers(self, at: Ints, constraints: Constraints, caps: Caps | None) -> ScoredLists:
        """Each row gets the newest snapshot that ends by its moment."""
        line, items = self.sales, len(self.log.items)
        snapshots = self._snapshot_ends.searchsorted(at, "right")
        for number in set(snapshots.tolist()) - self._filled:
            end = number * len(line.times) // _SNAPSHOTS
            start = _look_back(line.times, end, self.options.share)
            lately, ever = (np.bincount(line.items[s:end], minlength=items) for s in (start, 0))
            self._scores[number] = lately + ever / (ever.max() + 1)
            self._orders[number] = np.argsort(-self._scores[number], kind="stable")
            self._filled.add(number)
        return first_allowed_of(self._orders, self._scores, snapshots, constraints, caps)


@compiled
def _group(items: Ints, offsets: Ints) -> Ints:
    positions, free = np.empty(len(items), np.int64), offsets.copy()
    for position, item in enumerate(items):
        positions[free[item]] = position
        free[item] += 1
    return positions


@compiled
def _below(values: Ints, start: Number, end: Number, bound: int) -> Number:
    """The first index from `start` to `end` whose value is not below the bound."""
    while start < end:
        middle = (start + end) // 2
        start, end = (middle + 1, end) if values[middle] < bound else (start, middle)
    return start


@compiled
def _look_back(times: Ints, end: int, share: float) -> Number:
    """The position a share of all events before `end`, never between events of one time."""
    if not len(times):
        return end
    start = max(end - max(int(share * len(times)), 1), 0)
    return _below(times, np.int64(0), start, times[start])


@compiled
def _count(
    purchases: Timeline, events: Timeline, at: int, items: Ints, out: Floats, column: int
) -> None:
    """The features of `items` as of one moment, into `out` from `column` on."""
    for kind, line in enumerate((purchases, events)):
        times, offsets, positions = line.times, line.offsets, line.positions
        now = _below(times, np.int64(0), len(times), at + 1)
        starts = [_look_back(times, now, share) for share in _WINDOWS]
        for n, item in enumerate(items):
            c, first = column + n, offsets[item]
            end = _below(positions, first, offsets[item + 1], now)
            for window, start in enumerate(starts):
                out[3 * kind + window, c] = end - _below(positions, first, end, start)
            if kind:
                scale = 1000 / len(times)
                out[6, c] = (now - positions[first]) * scale if end > first else 0
                out[7, c] = (now - positions[end - 1]) * scale if end > first else 0
                out[8, c] = end - first


@compiled
def _features(
    purchases: Timeline,
    events: Timeline,
    present: Floats,
    newest: int,
    at: Ints,
    candidates: ItemLists,
    out: Floats,
) -> None:
    for row, moment in enumerate(at):
        start, end = candidates.offsets[row], candidates.offsets[row + 1]
        if moment == newest or moment >= newest == events.times[-1]:
            for feature in range(len(out)):
                for c in range(start, end):
                    out[feature, c] = present[feature, candidates.item[c]]
        else:
            _count(purchases, events, moment, candidates.item[start:end], out, start)
