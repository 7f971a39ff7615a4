"""Models that keep each item's nearest neighbours, and score by summing over a user's events."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from spectrarec.arrays import Floats, Ints, log1p_in_place
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Events
from spectrarec.data.shards import summed
from spectrarec.jit import compiled, prefetch
from spectrarec.models.base import Recommender
from spectrarec.models.contract import Change, State
from spectrarec.models.counting.anchors import ItemUsers, telling_anchors
from spectrarec.models.similarity.nearest import (
    Similarities,
    nearest_neighbors,
    product,
    with_unit_mean,
)
from spectrarec.models.similarity.weights import (
    NEWEST_EVENTS,
    DecayOptions,
    weighted_events,
)
from spectrarec.options import option
from spectrarec.pipeline.constraints import Constraints
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.features import copy_item_features
from spectrarec.pipeline.lists import ItemLists, ScoredLists, mark, row_of, unmark, weighted_sums
from spectrarec.pipeline.selection import Scores

# Candidates come from the nearest neighbours of the newest events alone.
_CANDIDATE_EVENTS = 60
_CANDIDATE_NEIGHBORS = 20
_ITEM_FEATURES = ("total_similarity", "top_similarity", "neighbor_events", "neighbor_conversion")


class NeighborOptions(DecayOptions):
    neighbors: int = option(
        100, "Neighbours kept per item.", ge=1, le=100_000, tune=(20, 50, 100, 200)
    )


class NeighborRecommender[Config: NeighborOptions](Recommender[Config]):
    options_type = NeighborOptions
    table: NeighborTable
    of_buyers: ClassVar[bool] = False  # whether only purchases make items neighbours

    @abstractmethod
    def degrees(self, shard: EventLog) -> Floats:
        """[items]: how busy each is. They are summed over all shards."""

    @abstractmethod
    def similarities(self, shard: EventLog, degrees: Floats) -> Similarities:
        """What the shard's users add to the similarity of every item to every item."""

    @abstractmethod
    def phrase(self, item: str) -> str:
        """What it means to be a neighbour of this item."""

    def index(self, log: EventLog) -> None:
        blank = type(self)(**self.options.model_dump())  # workers are sent no earlier table
        degrees = summed(log, blank.degrees)
        found = nearest_neighbors(log, self.options.neighbors, blank.similarities, degrees)
        self.restore(log, with_unit_mean(found)._asdict())

    def carry_over(self, change: Change) -> None:
        if change.recount:
            self.index(change.log)
        else:
            self.restore(change.log, self.neighbors.padded(len(change.log.items))._asdict())

    def state(self) -> State:
        return {**self.table.neighbors._asdict(), "item_features": self.table.item_features}

    def restore(self, log: EventLog, state: State) -> None:
        neighbors = ScoredLists(*(state[name] for name in ScoredLists._fields))
        self._log, self.table = log, NeighborTable(log, neighbors)
        if "item_features" in state:
            self.table.item_features = state["item_features"]

    def memory_per_row(self, k: int) -> int:
        return 2 * min(len(self.log.items), self.options.neighbors * NEWEST_EVENTS)

    def score(self, context: Context) -> Scores:
        return self._summed(context, self.table.with_self, NEWEST_EVENTS, len(self.log.items))

    @property
    def neighbors(self) -> ScoredLists:
        return self.table.neighbors

    def similarity(self, items: Ints) -> Scores:
        return self.table.neighbors.take(items)

    def reasons(self, context: Context, lists: ItemLists) -> list[str | None]:
        log = self.log
        events = weighted_events(
            context.events,
            context.moments_after,
            log.target_index,
            self.options.decay,
            NEWEST_EVENTS,
        )
        anchors = telling_anchors(
            events, self.table.neighbors, self._audiences(), lists, context.marks
        )
        names = log.item_names
        return [self.phrase(names[item]) if item >= 0 else None for item in anchors.tolist()]

    def _audiences(self) -> ItemUsers:
        if self.table.audiences is None:
            self.table.audiences = ItemUsers.of(self.log, self.of_buyers)
        return self.table.audiences

    def candidates(self, context: Context, constraints: Constraints) -> Scores | None:
        return self._summed(context, self.table.neighbors, _CANDIDATE_EVENTS, _CANDIDATE_NEIGHBORS)

    @property
    def feature_names(self) -> Sequence[str]:
        return self.table.feature_names

    def features(self, context: Context, candidates: ItemLists, out: Floats) -> None:
        table, pairs = self.table, out[: -len(_ITEM_FEATURES)]
        _features(
            context.events,
            context.moments_after,
            len(table.log.behaviors),
            table.neighbors,
            table.item_features,
            candidates,
            context.marks,
            out,
        )
        log1p_in_place(pairs)

    def _summed(self, context: Context, table: ScoredLists, events: int, depth: int) -> ScoredLists:
        """Over each row's newest `events`, of the first `depth` neighbours of their items."""
        target, decay = self.log.target_index, self.options.decay
        return _sum_neighbors(
            context.events,
            context.moments_after,
            target,
            decay,
            events,
            table,
            depth,
            context.marks,
        )


class NeighborTable:
    """Each item's neighbours, nearest first, and what is derived from them when first needed."""

    def __init__(self, log: EventLog, neighbors: ScoredLists) -> None:
        self.log, self.neighbors = log, neighbors
        self.audiences: ItemUsers | None = None  # only reasons need them
        self.feature_names = (
            *(f"sum.{behavior}" for behavior in log.behaviors),
            *("max", "links"),
            *(("recent_sum", "latest_sum") if log.timed else ()),
            *_ITEM_FEATURES,
        )

    @cached_property
    def top_similarity(self) -> Floats:
        """[items]; 0 for an item without neighbours."""
        top, linked = np.zeros(len(self.log.items), np.float32), self.neighbors.lengths > 0
        top[linked] = self.neighbors.score[self.neighbors.offsets[:-1][linked]]
        return top

    @cached_property
    def with_self(self) -> ScoredLists:
        """An item is as near to itself as to its nearest neighbour."""
        offsets, item, score = self.neighbors
        own = np.arange(len(offsets))
        return ScoredLists(
            offsets + own,
            np.insert(item, offsets[:-1], own[:-1]),
            np.insert(score, offsets[:-1], self.top_similarity),
        )

    @cached_property
    def item_features(self) -> Floats:
        """[items, 4]: how close an item's neighbours are, how busy, and how well they convert."""
        log = self.log
        events = log.item_events
        converts = np.log((log.buyers + 1.5) / (events * log.buyers.sum() / events.sum() + 1.5))
        values = np.stack([np.ones(len(events)), np.log1p(events), converts], 1, dtype=np.float32)
        total, *sums = weighted_sums(self.neighbors, values).T
        closeness = np.log([total + 0.1, self.top_similarity + 0.1])
        return np.stack([*closeness, *(each / (total + 0.1) for each in sums)], 1)


@compiled
def _sum_neighbors(
    events: Events,
    moments_after: Ints,
    target: int,
    decay: float,
    newest: int,
    table: ScoredLists,
    depth: int,
    marks: Ints,
) -> ScoredLists:
    weights = weighted_events(events, moments_after, target, decay, newest)
    return product(weights, table, len(table.offsets) - 1, depth, marks)


@compiled
def _similarities(
    events: Events,
    moments_after: Ints,
    behaviors: int,
    neighbors: ScoredLists,
    candidates: ItemLists,
    marks: Ints,
    out: Floats,
) -> None:
    """Four times each candidate's similarity to the items of the user's events.

    The rows of `out`: a sum per behaviour, the maximum, the number of links and, if there is
    room, two sums that are weighted by recency and by its cube.
    """
    found = np.empty(64, np.uint32)
    for row in range(len(candidates.offsets) - 1):
        mark(marks, candidates, row)
        start, end = candidates.offsets[row], candidates.offsets[row + 1]
        sums = np.zeros((end - start + 1, behaviors + 4), np.float32)
        last = events.offsets[row + 1]
        for e in range(max(events.offsets[row], last - NEWEST_EVENTS), last):
            own, behavior = events.item[e], np.uint32(events.behavior[e])
            span = slice(neighbors.offsets[own], neighbors.offsets[own + 1])
            items, scores = neighbors.item[span], neighbors.score[span]
            ahead = neighbors.offsets[events.item[min(e + 3, last - 1)]]
            for n in range(ahead, ahead + len(items) + 15, 16):
                prefetch(neighbors.item, n)
                prefetch(neighbors.score, n)
            if len(found) < len(items):
                found = np.empty(2 * len(items), np.uint32)
            # Few neighbours are candidates. Listing them first avoids a branch for each.
            count = np.uint32(0)
            for n in range(len(items)):
                found[count] = n
                count += np.uint32(marks[np.uint32(items[n])] != 0)
            recency = np.float32(1) / np.float32(1 + moments_after[e])
            for n in found[:count]:
                c, score = np.uint32(marks[np.uint32(items[n])]), scores[n]
                sums[c, 4 + behavior] += score
                sums[c, 0] = max(sums[c, 0], score)
                sums[c, 1] += 1
                sums[c, 2] += score * recency
                sums[c, 3] += score * recency * recency * recency
        unmark(marks, row_of(candidates, row))
        for feature in range(len(out)):
            column = 4 + feature if feature < behaviors else feature - behaviors
            for position in range(end - start):
                out[feature, start + position] = 4 * sums[position + 1, column]


@compiled
def _features(
    events: Events,
    moments_after: Ints,
    behaviors: int,
    neighbors: ScoredLists,
    item_features: Floats,
    candidates: ItemLists,
    marks: Ints,
    out: Floats,
) -> None:
    pairs = len(out) - item_features.shape[1]
    _similarities(events, moments_after, behaviors, neighbors, candidates, marks, out[:pairs])
    copy_item_features(item_features, candidates.item, out[pairs:])
