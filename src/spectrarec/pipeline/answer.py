"""A request through every stage, in blocks of rows that are shared among threads."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Protocol

import numpy as np
import polars as pl

from spectrarec.arrays import Mask
from spectrarec.data.events import ITEM, USER, EventLog
from spectrarec.data.ids import Vocabulary, take
from spectrarec.pipeline.constraints import Constraints, excluding
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.demotion import demoted_items, with_sold_out
from spectrarec.pipeline.lists import ItemLists, ScoredLists
from spectrarec.pipeline.reasons import explain
from spectrarec.pipeline.request import Request
from spectrarec.pipeline.selection import Scores, top_k, with_fallback
from spectrarec.threads import parallel_map

# The values of a list's `source` column. Only `rerank` gives the last two.
ORIGINS = ("model", "popular-fallback", "out-of-stock", "unknown")
ORIGIN_COLUMN = pl.Series("source", ORIGINS)
_BLOCK_SIZE = 2_000_000  # numbers, so that a block stays in the processor's cache
_MOST_ROWS = 4096


class Scorer(Protocol):
    @property
    def log(self) -> EventLog: ...

    @property
    def neighbors(self) -> ScoredLists: ...

    def score(self, context: Context) -> Scores: ...

    def reasons(self, context: Context, lists: ItemLists) -> list[str | None]: ...

    def memory_per_row(self, k: int) -> int: ...


@dataclass(frozen=True, eq=False)
class Answer:
    lists: ScoredLists
    fallback: Mask  # [entries]: added to fill a short list
    reasons: list[str | None]  # [entries]; None in a row that asked for none

    def to_frame(self, users: pl.Series, items: Vocabulary, with_reasons: bool) -> pl.DataFrame:
        """`users` holds the id of each row."""
        lists = self.lists
        if len(users) == 1 and not np.count_nonzero(self.fallback):
            # Building a column takes Polars as long as a source takes to find its candidates.
            user, (rank, origin) = (
                users.new_from_index(0, len(lists.item)),
                _plain_columns(len(lists.item)),
            )
        else:
            user, rank = take(users, lists.row), pl.Series("rank", lists.rank)
            origin = take(ORIGIN_COLUMN, self.fallback.view(np.uint8))
        columns = [
            items.take(lists.item).alias(ITEM),
            pl.Series("score", lists.score),
            rank,
            origin,
        ]
        if with_reasons:
            columns.append(pl.Series("reason", self.reasons, pl.String))
        return user.to_frame(USER).hstack(columns, in_place=True)


@lru_cache(maxsize=64)
def _plain_columns(length: int) -> tuple[pl.Series, pl.Series]:
    """The ranks and origins of one list that needed no fallback."""
    return pl.Series("rank", np.arange(1, length + 1)), ORIGIN_COLUMN.new_from_index(0, length)


def answer(model: Scorer, request: Request) -> Answer:
    if len(request) == 1:
        return _answer_block(model, request)
    parts = parallel_map(partial(_answer_block, model), blocks(model, request))
    return Answer(
        ScoredLists.stack([part.lists for part in parts]),
        np.concatenate([np.zeros(0, bool), *(part.fallback for part in parts)]),
        [reason for part in parts for reason in part.reasons],
    )


def blocks(model: Scorer, request: Request) -> list[Request]:
    """The request, in parts that are small enough to score at once."""
    rows = _BLOCK_SIZE // model.memory_per_row(int(request.k.max(initial=1)))
    return request.split(min(max(rows, 1), _MOST_ROWS))


def _answer_block(model: Scorer, request: Request) -> Answer:
    context = Context.of(model.log, request)
    constraints, demoted = context.constraints, _demoted(model, context)
    if demoted is not None:
        context.constraints = excluding(constraints, demoted.items, constraints.k, context.marks)
    known = context.history if request.cart is None else request.cart
    if len(known.item):
        # A row of which nothing is known gets nothing from the model, and so gets the fallback.
        k = constraints.k if len(context) == 1 else constraints.k * (known.lengths > 0)
        best = top_k(model.score(context), Constraints(k, *context.constraints[1:]), request.caps)
    else:
        best = ScoredLists.empty(len(context))
    lists, fallback = with_fallback(best, model.log, constraints, request.caps, demoted)
    reasons: list[str | None] = [None] * len(fallback)
    if np.count_nonzero(request.explain):
        specific = model.reasons(context, lists.items)
        reasons = explain(model.log, context, lists.items, fallback, specific, request.explain)
    return Answer(lists, fallback, reasons)


def _demoted(model: Scorer, context: Context) -> ScoredLists | None:
    """What comes last: what the user rejected, and then given items that are out of stock."""
    demoted, catalogue = None, model.log.catalogue
    if context.rejected is not None:
        demoted = demoted_items(context.rejected, context.history, model.neighbors, context.marks)
    if context.given is not None and catalogue is not None and len(catalogue.listable):
        demoted = with_sold_out(demoted, context.given, catalogue.in_stock, context.marks)
    return demoted
