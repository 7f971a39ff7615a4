"""Joining the lists of several sources, where there is too little to learn a ranker from."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from spectrarec.models.contract import Model
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.lists import ScoredLists, added
from spectrarec.pipeline.selection import Scores, top_k

_DEPTH = 50
_OFFSET = 2  # added to a rank
_LATER_WEIGHT = 0.7


def fused(sources: Sequence[Model[Any]], context: Context) -> Scores:
    """Reciprocal rank fusion, in which the first source counts most."""
    if len(sources) == 1:
        return sources[0].score(context)
    deep = context.constraints._replace(k=np.maximum(context.constraints.k, _DEPTH))

    def by_rank(source: Model[Any]) -> ScoredLists:
        lists = top_k(source.score(context), deep)
        weight = 1 if source is sources[0] else _LATER_WEIGHT
        return lists._replace(score=(weight / (lists.rank + _OFFSET)).astype(np.float32))

    return reduce(partial(added, marks=context.marks), map(by_rank, sources))
