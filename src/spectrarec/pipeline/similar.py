"""From a model's similarities, through a request's filters, to each item's list."""

from typing import Protocol

from spectrarec.arrays import Ints
from spectrarec.data.events import EventLog
from spectrarec.pipeline.constraints import Constraints
from spectrarec.pipeline.lists import ScoredLists
from spectrarec.pipeline.request import Request
from spectrarec.pipeline.selection import Scores, top_k
from spectrarec.threads import parallel_map

_SCORES_PER_BLOCK = 2_000_000
_NOISE = 1e-5  # a similarity that rounding alone can give


class Comparer(Protocol):
    @property
    def log(self) -> EventLog: ...

    def similarity(self, items: Ints) -> Scores: ...


def similar_lists(model: Comparer, anchors: Ints, request: Request) -> ScoredLists:
    """A row per anchor. The request has one row, whose length and filters hold for all."""
    log = model.log

    def nearest(block: Ints) -> ScoredLists:
        scores = model.similarity(block)
        others = Constraints.other_than(block, int(request.k[0]), len(log.items))
        others = others._replace(filter=request.filter.repeat(len(block)), allowed=request.allowed)
        if not isinstance(scores, ScoredLists):
            # A vector model scores every pair, also of items that nothing in the log connects.
            scores = scores * log.item_counts.linked * log.item_counts.linked[block, None]
        return top_k(scores, others, request.caps)

    size = max(_SCORES_PER_BLOCK // len(log.items), 1)
    blocks = [anchors[n : n + size] for n in range(0, len(anchors), size)]
    # The first block builds what the others share.
    best = ScoredLists.stack([*map(nearest, blocks[:1]), *parallel_map(nearest, blocks[1:])])
    return best.select(best.score > _NOISE)
