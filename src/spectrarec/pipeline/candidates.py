"""The first stage: a few hundred candidates for each row, from all sources."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from spectrarec.arrays import Ints
from spectrarec.data.histories import Events
from spectrarec.jit import compiled
from spectrarec.pipeline.constraints import Constraints, excluding, items_with
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.lists import ItemLists, ScoredLists, union
from spectrarec.pipeline.selection import Scores, as_lists, best_of, require_finite

OWN_EVENTS = 250  # the items of this many of a user's newest events are always candidates


class Quota(NamedTuple):
    """The candidates that each source adds to a row: fewer for a short history."""

    most: int
    per_item: int  # for each of the user's own items, and once more


class CandidateSource(Protocol):
    def candidates(self, context: Context, constraints: Constraints) -> Scores | None:
        """Scores that include its best items within the constraints; None if it adds none."""


def retrieve(sources: Sequence[CandidateSource], context: Context, quota: Quota) -> ItemLists:
    """The user's own items, and a `quota` of others from each source, or K beyond that.

    Own items are candidates whatever the constraints say, because the ranker scores each
    candidate relative to the rest. The others are only ever items that may be listed. Where
    the items to order are given, there is nothing to search for.
    """
    marks = context.marks
    candidates, others = _own_items(context.events, context.constraints, quota, marks)
    if context.given is not None:
        return union(candidates, context.given, marks)
    for source in sources:
        if (scores := source.candidates(context, others)) is not None:
            candidates, finite = _add_best(candidates, as_lists(scores), others, marks)
            require_finite(finite)
    return candidates


@compiled
def _own_items(
    events: Events, constraints: Constraints, quota: Quota, marks: Ints
) -> tuple[ItemLists, Constraints]:
    """With the constraints for the other candidates."""
    own, k = items_with(events, None, OWN_EVENTS, marks), constraints.k.copy()
    for row in range(len(k)):
        if k[row] <= quota.most:  # so that shorter lists are prefixes of longer ones
            items = own.offsets[row + 1] - own.offsets[row]
            k[row] = min(quota.most, quota.per_item * (items + 1))
    return own, excluding(constraints, own, k, marks)


@compiled
def _add_best(
    candidates: ItemLists, scores: ScoredLists, constraints: Constraints, marks: Ints
) -> tuple[ItemLists, bool]:
    best, finite = best_of(scores, constraints, marks)
    return union(candidates, ItemLists(best.offsets, best.item), marks), finite
