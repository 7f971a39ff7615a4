"""What the user has bought before, and how likely each item is to be due."""

from collections.abc import Sequence

from spectrarec.arrays import Floats, Ints, log1p_in_place
from spectrarec.data.events import EventLog
from spectrarec.data.histories import DAY, Events
from spectrarec.jit import compiled
from spectrarec.models.base import Recommender
from spectrarec.models.contract import State
from spectrarec.models.counting import amounts, rebuying
from spectrarec.options import Options, option
from spectrarec.pipeline.constraints import Constraints
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.lists import ItemLists, ScoredLists, allocate, trimmed, unmark


class BuyAgainOptions(Options):
    half_life: float = option(
        60.0, "The age in days at which a purchase counts half.", gt=0, tune=(14, 30, 60, 120, 365)
    )


class BuyAgain(Recommender[BuyAgainOptions]):
    """The user's own purchases, by how often and how lately they were made."""

    name = "buy-again"
    options_type = BuyAgainOptions

    def index(self, log: EventLog) -> None:
        self.restore(log, {})

    def state(self) -> State:
        return self._tables

    def restore(self, log: EventLog, state: State) -> None:
        self._log, self._item_features = log, state
        self._feature_names = (
            *rebuying.FEATURES,
            *(f"{kind}.{name}" for kind in amounts.amount_names(log) for name in amounts.FEATURES),
        )

    @property
    def _tables(self) -> State:
        """Each [items, features]. Counted when first needed, as only features read them."""
        if not self._item_features:
            log = self.log
            of_amounts = {n: amounts.item_features(log, n) for n in amounts.amount_names(log)}
            self._item_features = {"rebuying": rebuying.item_features(log), **of_amounts}
        return self._item_features

    def memory_per_row(self, k: int) -> int:
        return 1000

    def score(self, context: Context) -> ScoredLists:
        log, half_life = self.log, self.options.half_life * DAY
        return _score(
            context.events,
            context.at,
            log.target_index,
            half_life,
            log.recent_popularity,
            context.marks,
        )

    def candidates(self, context: Context, constraints: Constraints) -> ScoredLists:
        """A regular's older purchases, which their newest events do not hold."""
        return context.once(self.score)

    @property
    def feature_names(self) -> Sequence[str]:
        return self._feature_names

    def features(self, context: Context, candidates: ItemLists, out: Floats) -> None:
        log, tables, counts = self.log, self._tables, out[: len(rebuying.FEATURES)]
        rebuying.fill(
            context.events,
            context.at,
            log.target_index,
            log.visit_pause,
            context.once(self.score),
            tables["rebuying"],
            candidates,
            context.marks,
            counts,
        )
        log1p_in_place(counts)
        start = len(counts)
        for name in amounts.amount_names(log):
            rows = out[start : (start := start + len(amounts.FEATURES))]
            amounts.fill(log, name, tables[name], context, candidates, rows)


@compiled
def _score(
    events: Events, at: Ints, target: int, half_life: float, popularity: Floats, marks: Ints
) -> ScoredLists:
    """An item's `popularity` only breaks ties, as between those of one order."""
    out, size = allocate(len(at), len(events.item)), 0
    for row, moment in enumerate(at):
        start, time, weight = size, moment, 1.0
        for e in range(events.offsets[row], events.offsets[row + 1]):
            item = events.item[e]
            if events.behavior[e] == target:
                if not marks[item]:
                    out.item[size], out.score[size] = item, 0
                    size += 1
                    marks[item] = size - start
                if events.time[e] != time:
                    time, weight = events.time[e], 2 ** ((events.time[e] - moment) / half_life)
                out.score[start + marks[item] - 1] += weight * (1 + popularity[item])
        unmark(marks, out.item[start:size])
        out.offsets[row + 1] = size
    return trimmed(out)
