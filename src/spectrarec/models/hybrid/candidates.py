"""The candidates for a block of rows, and every source's evidence about them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spectrarec.arrays import Floats, Ints
from spectrarec.models.contract import Model
from spectrarec.ranking.pairs import Pairs
from spectrarec.ranking.query import Filters, Query
from spectrarec.ranking.topk import best_of

TOUCHING_EVENTS = 250  # the items of this many of a user's newest events are always candidates


def cells_for(query: Query, quota: int) -> Ints:
    events = np.minimum(query.history.lengths, 2 * TOUCHING_EVENTS)
    cells: Ints = 8000 + 60 * events + 300 * max(quota, query.filters.k)
    return cells


def gather(sources: Sequence[Model[Any]], query: Query, quota: int) -> tuple[Pairs, list[Floats]]:
    """The candidates, and for each source a table of features by candidates.

    Touched items are candidates whatever the filters say, because they are the context in which
    the others are judged. The sources propose only items that the filters let through.
    """
    filters, history = query.filters, query.history
    own = query.past.newest(TOUCHING_EVENTS)
    taken = own.merge(history.select(filters.hidden[history.behavior]))
    wanted = Filters(max(quota, filters.k), np.ones_like(filters.hidden), filters.allowed)
    asking = replace(query, history=taken, filters=wanted)
    opinions = [source.consult(query) for source in sources]
    proposed = [own, *(best_of(opinion.proposals(asking), asking) for opinion in opinions)]
    row, item = ([getattr(part, name) for part in proposed] for name in ("row", "item"))
    pairs = Pairs.of(len(query), np.concatenate(row), np.concatenate(item))
    tables = [opinion.evidence(pairs) for opinion in opinions]
    return pairs, [np.array(table, np.float32).reshape(len(table), len(pairs)) for table in tables]
