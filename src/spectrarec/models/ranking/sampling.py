"""Drawing a ranker's training lists, through the code that answers a request."""

from collections.abc import Callable
from typing import Any

import numpy as np

from spectrarec.arrays import Floats, Ints, Mask
from spectrarec.models.contract import Model
from spectrarec.models.ranking.training_set import TrainingSet
from spectrarec.pipeline.answer import blocks
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.lists import ItemLists
from spectrarec.pipeline.request import Request
from spectrarec.threads import parallel_map


def sample_lists(
    model: Model[Any],
    ranker_input: Callable[[Context], tuple[ItemLists, Floats]],
    request: Request,
    columns: Ints,
    purchases: ItemLists,
    discovery: Mask,
    size: int,
    rng: np.random.Generator,
) -> list[TrainingSet]:
    """`TrainingSet.sample`, for each block of the request's rows."""
    requests = blocks(model, request)
    starts, rngs = np.cumsum([0, *map(len, requests)]), rng.spawn(len(requests))

    def sample(block: int) -> TrainingSet:
        context, first, last = Context.of(model.log, requests[block]), *starts[block : block + 2]
        labels = ItemLists(purchases.offsets[first : last + 1], purchases.item)
        return TrainingSet.sample(
            context,
            *ranker_input(context),
            columns,
            labels,
            discovery[first:last],
            size,
            rngs[block],
        )

    return parallel_map(sample, range(len(requests)))
