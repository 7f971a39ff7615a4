"""What the whole shop was doing just before the moment of asking."""

from collections.abc import Sequence

import numpy as np

from spectrarec.arrays import Floats, Ints, log1p_in_place, part_of
from spectrarec.data.events import EventLog
from spectrarec.jit import compiled
from spectrarec.models.base import Recommender
from spectrarec.models.contract import State
from spectrarec.models.counting.timeline import Timeline, count_below, look_back
from spectrarec.options import Options, option
from spectrarec.pipeline.caps import Caps
from spectrarec.pipeline.constraints import Constraints
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.features import copy_item_features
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


class Trending(Recommender[TrendingOptions]):
    """The best-sellers of the latest stretch of time; of all time, without timestamps."""

    name = "trending"
    options_type = TrendingOptions

    def index(self, log: EventLog) -> None:
        lines = {"purchases": Timeline.of(log, _first_purchases)}
        if log.lists_repeats:  # they make a best-seller too
            lines["sales"] = Timeline.of(log, _purchases)
        state = {}
        if log.timed:
            lines["activity"] = Timeline.of(log, _events)
            # Nearly every request is about the present, so its features are counted once.
            present = np.empty((len(_FEATURES), len(log.items)), np.float32)
            items = np.arange(len(log.items), dtype=np.int32)
            _count(lines["purchases"], lines["activity"], log.newest, items, present, 0)
            state["present"] = np.ascontiguousarray(present.T)
        parts = {
            f"{n}.{part}": a for n, line in lines.items() for part, a in line._asdict().items()
        }
        self.restore(log, state | parts)

    def state(self) -> State:
        return self._state

    def restore(self, log: EventLog, state: State) -> None:
        if not state:
            self.index(log)
            return
        self._log, self._state, items = log, state, len(log.items)
        self.purchases = Timeline(**part_of(state, "purchases."))
        self.sales = Timeline(**part_of(state, "sales.") or self.purchases._asdict())
        if log.timed:
            self.activity, self._present = Timeline(**part_of(state, "activity.")), state["present"]
        # Best-seller lists at evenly spaced moments, each filled in when it is first needed.
        self._orders = np.empty((_SNAPSHOTS + 1, items), np.int32)
        self._scores = np.empty((_SNAPSHOTS + 1, items), np.float32)
        self._filled: set[int] = set()
        # The ticks that each snapshot holds. It counts from the end of its last one.
        sales = -(-np.arange(_SNAPSHOTS + 1) * len(self.sales.tick) // _SNAPSHOTS)
        self._snapshot_ticks = self.sales.before.searchsorted(sales)
        self._snapshot_ends = self.sales.ends[self._snapshot_ticks[sales > 0] - 1]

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
        log1p_in_place(out)

    def _best_sellers(self, at: Ints, constraints: Constraints, caps: Caps | None) -> ScoredLists:
        """Each row gets the newest snapshot that ends by its moment."""
        line = self.sales
        snapshots = self._snapshot_ends.searchsorted(at, "right")
        for number in set(snapshots.tolist()) - self._filled:
            end = int(self._snapshot_ticks[number])
            ever = line.counts_before(end)
            lately = ever - line.counts_before(look_back(line.before, end, self.options.share))
            self._scores[number] = lately + ever / (ever.max() + 1)
            self._orders[number] = np.argsort(-self._scores[number], kind="stable")
            self._filled.add(number)
        return first_allowed_of(self._orders, self._scores, snapshots, constraints, caps)


def _first_purchases(shard: EventLog) -> Ints:
    return shard.first_purchases


def _purchases(shard: EventLog) -> Ints:
    return np.flatnonzero(shard.is_target)


def _events(shard: EventLog) -> slice:
    return slice(None)


@compiled
def _count(
    purchases: Timeline, events: Timeline, at: int, items: Ints, out: Floats, column: int
) -> None:
    """The features of `items` as of one moment, into `out` from `column` on."""
    for kind, line in enumerate((purchases, events)):
        ends, before, offsets, tick = line
        now = count_below(ends, np.int64(0), len(ends), at + 1)
        starts = [look_back(before, now, share) for share in _WINDOWS]
        for n, item in enumerate(items):
            c, first = column + n, offsets[item]
            end = count_below(tick, first, offsets[item + 1], now)
            for window, start in enumerate(starts):
                out[3 * kind + window, c] = end - count_below(tick, first, end, start)
            if kind:
                scale = 1000 / len(tick)
                out[6, c] = (before[now] - before[tick[first]]) * scale if end > first else 0
                out[7, c] = (before[now] - before[tick[end - 1]]) * scale if end > first else 0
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
        if moment == newest or moment >= newest == events.ends[-1]:
            copy_item_features(present, candidates.item[start:end], out[:, start:end])
        else:
            _count(purchases, events, moment, candidates.item[start:end], out, start)
