"""The first stage: a few hundred candidates for each row, from all sources."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from spectrarec.pipeline.constraints import Constraints, items_with
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.lists import ItemLists, union

OWN_EVENTS = 250  # the items of this many of a user's newest events are always candidates


class CandidateSource(Protocol):
    def candidates(self, context: Context, constraints: Constraints) -> ItemLists | None:
        """Its best items within the constraints, or None if it has none to add."""


def retrieve(
    sources: Sequence[CandidateSource], context: Context, behaviors: int, quota: int
) -> ItemLists:
    """The user's own items, and `quota` others from each source, or K if that is more.

    Own items are candidates whatever the constraints say, because the ranker scores each
    candidate relative to the rest. The others are only ever items that may be listed.
    """
    constraints = context.constraints
    any_behavior = np.ones((len(context), behaviors), bool)
    candidates = items_with(context.past, any_behavior, constraints.items, OWN_EVENTS)
    others = constraints.excluding(candidates, np.maximum(constraints.k, quota))
    for source in sources:
        if (found := source.candidates(context, others)) is not None:
            candidates = union(candidates, found, constraints.items)
    return candidates
