"""Items whose text, category and brand are like those of the user's own. It needs no events."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from spectrarec.arrays import Floats, Ints
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Events
from spectrarec.data.products.terms import WORD, Terms, terms_if_unchanged
from spectrarec.jit import compiled, item_marks, prefetch
from spectrarec.models.base import Recommender
from spectrarec.models.contract import Change, State
from spectrarec.models.similarity.term_index import TermIndex
from spectrarec.models.similarity.weights import NEWEST_EVENTS, DecayOptions, event_weight
from spectrarec.pipeline.constraints import NO_FILTER, Constraints
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.features import copy_item_features
from spectrarec.pipeline.lists import ItemLists, ScoredLists, allocate, row_of, trimmed, unmark
from spectrarec.pipeline.selection import Scores

# Candidates come from the heaviest terms of the newest events, and each term's first items.
_CANDIDATE_EVENTS, _CANDIDATE_TERMS, _CANDIDATE_ITEMS = 10, 8, 48
_PATIENCE = 8  # under a filter, so many times more items are looked at
_PROFILE_EVENTS = 200
# A candidate is compared at once with four profiles, and with the user's newest items one by one.
_PROFILES, _OWN_ITEMS = 4, 12
_LATEST = 3  # the profile after those of the three fields
_PAIR_FEATURES = (
    *("words", "category", "brand", "latest_words"),
    *("nearest", "squares", "cubes", "price_above", "price_apart"),
)
_ITEM_FEATURES = ("price", "priced", "new", "described", "sales_of_the_like", "share_new")
_TELLING = 0.25  # the least similarity that a reason may rest on


class Content(Recommender[DecayOptions]):
    """Items that the catalogue describes like the user's own, also those without any event."""

    name = "content"
    options_type = DecayOptions
    needs_catalogue: ClassVar[bool] = True

    def index(self, log: EventLog) -> None:
        self._log, self.table = log, TermIndex.of(log)

    def carry_over(self, change: Change) -> None:
        assert change.log.catalogue is not None
        terms = terms_if_unchanged(self.table.terms, self.table.catalogue, change.log.catalogue)
        self._log, self.table = change.log, TermIndex.of(change.log, terms)

    def state(self) -> State:
        return self.table.terms._asdict()

    def restore(self, log: EventLog, state: State) -> None:
        self._log, self.table = log, TermIndex.of(log, Terms(**state))

    def score(self, context: Context) -> Scores:
        return self._matches(context, context.constraints, NEWEST_EVENTS, 100, len(self.log.items))

    def candidates(self, context: Context, constraints: Constraints) -> Scores:
        limits = _CANDIDATE_EVENTS, _CANDIDATE_TERMS, _CANDIDATE_ITEMS
        return self._matches(context, constraints, *limits)

    def similarity(self, items: Ints) -> Scores:
        return self.table.cosines(items)

    @property
    def feature_names(self) -> Sequence[str]:
        return (*_PAIR_FEATURES, *_ITEM_FEATURES)

    def features(self, context: Context, candidates: ItemLists, out: Floats) -> None:
        self._compare(context, candidates, out)

    def reasons(self, context: Context, lists: ItemLists) -> list[str | None]:
        out = np.zeros((len(self.feature_names), len(lists.item)), np.float32)
        nearest, names = self._compare(context, lists, out), self.log.item_names
        nearest[out[_PAIR_FEATURES.index("nearest")] < _TELLING] = -1
        return [
            f"{'new, and ' * new}similar to {names[own]}" if own >= 0 else "new" * new or None
            for own, new in zip(
                nearest.tolist(), (self.log.item_events[lists.item] == 0).tolist(), strict=True
            )
        ]

    def _matches(self, context: Context, constraints: Constraints, *limits: int) -> ScoredLists:
        return _matches(
            context.events,
            context.moments_after,
            self.log.target_index,
            self.options.decay,
            self.table.terms,
            self.table.postings,
            constraints,
            limits,
            context.marks,
        )

    def _compare(self, context: Context, candidates: ItemLists, out: Floats) -> Ints:
        terms = self.table.terms
        return _compare(
            context.events,
            context.moments_after,
            self.log.target_index,
            self.options.decay,
            terms,
            self.table.item_features,
            candidates,
            item_marks(len(terms.field)),
            out,
        )


@compiled
def _matches(
    events: Events,
    moments_after: Ints,
    target: int,
    decay: float,
    terms: Terms,
    postings: ScoredLists,
    constraints: Constraints,
    limits: tuple[int, ...],
    marks: Ints,
) -> ScoredLists:
    """The allowed items that share a term with the user's own, by the summed weights.

    `limits` holds the most events of a user, terms of an item and items of a term.
    """
    newest, most_terms, depth = limits
    rows, size, sums = len(constraints.k), 0, marks.view(np.float32)
    out = allocate(rows, rows * min(newest * most_terms * depth, len(terms.offsets)) + 1)
    for row, own_filter in enumerate(constraints.filter):
        last = events.offsets[row + 1]
        for e in range(max(events.offsets[row], last - newest), last):
            own = events.item[e]
            weight = event_weight(events.behavior[e], moments_after[e], target, decay)
            first = terms.offsets[own]
            for t in range(first, min(terms.offsets[own + 1], first + most_terms)):
                start, end = postings.offsets[terms.term[t]], postings.offsets[terms.term[t] + 1]
                left, scale = depth, weight * terms.weight[t]
                for n in range(start, min(end, start + _PATIENCE * depth)):
                    item = postings.item[n]
                    if own_filter == NO_FILTER or constraints.allowed[own_filter, item]:
                        out.item[size] = item
                        before = sums[item]
                        sums[item] = before + scale * postings.score[n]
                        size += (before == 0) & (sums[item] != 0)
                        left -= 1
                        if not left:
                            break
        for entry in range(out.offsets[row], size):
            out.score[entry] = sums[out.item[entry]]
        unmark(marks, out.item[out.offsets[row] : size])
        out.offsets[row + 1] = size
    return trimmed(out)


@compiled
def _compare(
    events: Events,
    moments_after: Ints,
    target: int,
    decay: float,
    terms: Terms,
    item_features: Floats,
    candidates: ItemLists,
    slots: Ints,
    out: Floats,
) -> Ints:
    """Fills `out` with the features, and returns [candidates]: the nearest own item, or -1.

    `slots` is [terms] zeros. `table` has a line for each term of the user's, after one of zeros,
    and a column for each profile and own item.
    """
    copy_item_features(item_features, candidates.item, out[len(_PAIR_FEATURES) :])
    nearest, width = np.full(len(candidates.item), -1), _PROFILES + _OWN_ITEMS
    sums, own = np.empty(width, np.float32), np.empty(_OWN_ITEMS, np.int32)
    for row in range(len(candidates.offsets) - 1):
        last = events.offsets[row + 1]
        first, size = max(events.offsets[row], last - _PROFILE_EVENTS), 1
        for e in range(first, last):
            size += terms.offsets[events.item[e] + 1] - terms.offsets[events.item[e]]
        table, used = np.empty((size, width), np.float32), np.empty(size, np.int32)
        weights, table[0] = np.zeros(width, np.float32), 0
        lines, owned, price, priced = 1, 0, 0.0, 1e-9
        for e in range(last - 1, first - 1, -1):  # newest first
            item = events.item[e]
            weight = event_weight(events.behavior[e], moments_after[e], target, decay)
            latest = np.float32(1 / (1 + moments_after[e]) ** 2)
            alone = owned < _OWN_ITEMS
            for n in range(owned):
                alone &= own[n] != item
            for t in range(terms.offsets[item], terms.offsets[item + 1]):
                term = terms.term[t]
                if not slots[term]:
                    slots[term], used[lines], table[lines] = lines, term, 0
                    lines += 1
                table[slots[term], terms.field[term]] += weight * terms.weight[t]
                if terms.field[term] == WORD:
                    table[slots[term], _LATEST] += latest * terms.weight[t]
                    if alone:
                        table[slots[term], _PROFILES + owned] = terms.weight[t]
            if alone:
                own[owned], weights[_PROFILES + owned] = item, weight
                owned += 1
            weights[0], weights[_LATEST] = weights[0] + weight, weights[_LATEST] + latest
            price += weight * item_features[item, 0]
            priced += weight * item_features[item, 1]
        weights[1] = weights[2] = weights[0]

        start, listed = candidates.offsets[row], row_of(candidates, row)
        for position, item in enumerate(listed if last > first else listed[:0]):
            c, ahead = start + position, terms.offsets[listed[min(position + 4, len(listed) - 1)]]
            prefetch(terms.term, ahead)
            prefetch(terms.weight, ahead)
            sums[:] = 0
            for t in range(terms.offsets[item], terms.offsets[item + 1]):
                line, weight = slots[terms.term[t]], terms.weight[t]
                for column in range(_PROFILES + _OWN_ITEMS):
                    sums[column] += weight * table[line, column]
            for profile in range(_PROFILES):
                out[profile, c] = np.sqrt(sums[profile] / weights[profile])
            best = squares = cubes = np.float32(0)
            for n in range(owned):
                similarity = sums[_PROFILES + n] if own[n] != item else np.float32(0)
                if similarity > best:
                    best, nearest[c] = similarity, own[n]
                squares += weights[_PROFILES + n] * similarity * similarity
                cubes += similarity * similarity * similarity
            out[4, c], out[5, c], out[6, c] = best, np.sqrt(squares), np.sqrt(np.sqrt(cubes))
            out[7, c] = item_features[item, 1] * (item_features[item, 0] - price / priced)
            out[8, c] = abs(out[7, c])
        unmark(slots, used[1:lines])
    return nearest
