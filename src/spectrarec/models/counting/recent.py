"""The user's own events: what they touched, by behaviour and by recency."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from spectrarec.arrays import Floats, Ints, log1p_in_place
from spectrarec.data.events import EventLog
from spectrarec.data.funnel import Funnel
from spectrarec.data.histories import Events
from spectrarec.jit import compiled
from spectrarec.models.base import Recommender
from spectrarec.models.contract import State
from spectrarec.models.counting.own_events import fill, own_feature_names
from spectrarec.models.similarity.weights import DecayOptions
from spectrarec.pipeline.constraints import Constraints
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.features import copy_item_features
from spectrarec.pipeline.lists import ItemLists, ScoredLists, allocate, scores_of, trimmed, unmark


class RecentOptions(DecayOptions):
    DEFAULTS: ClassVar[dict[str, Any]] = {"decay": 1.0}


class Recent(Recommender[RecentOptions]):
    """Touched items, weighted by recency and by how often such an event leads to a purchase."""

    name = "recent"
    options_type = RecentOptions

    def index(self, log: EventLog) -> None:
        self.restore(log, Funnel.of(log)._asdict())

    def state(self) -> State:
        return self._funnel._asdict()

    def restore(self, log: EventLog, state: State) -> None:
        funnel, others = Funnel(**state) if state else Funnel.of(log), log.behaviors[:-1]
        self._log, self._funnel = log, funnel
        self.shop_rates, self.rates = funnel.rates, funnel.item_rates(prior_users=30)
        of_items = {
            **{f"item_users.{b}": 1 + n for b, n in zip(log.behaviors, funnel.users, strict=True)},
            **{f"item_rate.{b}": r for b, r in zip(others, funnel.item_rates(3), strict=False)},
            **{f"item_smooth_rate.{b}": r for b, r in zip(others, self.rates, strict=False)},
        }
        self._item_features = np.log(np.stack([*of_items.values()], 1), dtype=np.float32)
        self._feature_names = ("score", *own_feature_names(log), *of_items)

    def memory_per_row(self, k: int) -> int:
        return 1000

    def score(self, context: Context) -> ScoredLists:
        return _score(
            context.events, context.moments_after, self.rates, self.options.decay, context.marks
        )

    def candidates(self, context: Context, constraints: Constraints) -> None:
        """The user's own items are candidates in any case."""

    @property
    def feature_names(self) -> Sequence[str]:
        return self._feature_names

    def features(self, context: Context, candidates: ItemLists, out: Floats) -> None:
        counts = out[: -self._item_features.shape[1]]
        _features(
            context.events,
            context.moments_after,
            context.at,
            self.rates,
            self.shop_rates,
            self.options.decay,
            self._item_features,
            candidates,
            context.marks,
            out,
        )
        log1p_in_place(counts)


@compiled
def _score(
    events: Events, moments_after: Ints, rates: Floats, decay: float, marks: Ints
) -> ScoredLists:
    """`rates` is [behaviours, items]."""
    out, size = allocate(len(events.offsets) - 1, len(events.item)), 0
    for row in range(len(events.offsets) - 1):
        start, moment, recency = size, 0, 1.0
        for e in range(events.offsets[row], events.offsets[row + 1]):
            item = events.item[e]
            if not marks[item]:
                out.item[size], out.score[size] = item, 0
                size += 1
                marks[item] = size - start
            if moments_after[e] != moment:
                moment, recency = moments_after[e], (1.0 + moments_after[e]) ** -decay
            out.score[start + marks[item] - 1] += rates[events.behavior[e], item] * recency
        unmark(marks, out.item[start:size])
        out.offsets[row + 1] = size
    return trimmed(out)


@compiled
def _features(
    events: Events,
    moments_after: Ints,
    at: Ints,
    rates: Floats,
    shop_rates: Floats,
    decay: float,
    item_features: Floats,
    candidates: ItemLists,
    marks: Ints,
    out: Floats,
) -> None:
    scores = _score(events, moments_after, rates, decay, marks)
    for c, score in enumerate(scores_of(candidates, scores, marks)):
        out[0, c] = 1000 * score
    counts = len(out) - item_features.shape[1]
    fill(events, moments_after, at, rates, shop_rates, candidates, marks, out[1:counts])
    copy_item_features(item_features, candidates.item, out[counts:])
