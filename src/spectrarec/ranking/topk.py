"""Scores, through filters, to the exact top K. Equal scores are ordered by item position."""

import math
from typing import Protocol, TypeAlias

import numpy as np
import torch
from torch import Tensor

from spectrarec.arrays import (
    Ints,
    Mask,
    batches_within,
    descending_key,
    places,
    rows_of,
    sort_order,
)
from spectrarec.data.events import EventLog
from spectrarec.errors import NumericalError
from spectrarec.ranking.pairs import Pairs, Shortlist
from spectrarec.ranking.query import Query
from spectrarec.threads import parallel_map

# Every item for every row, which the ranking path may overwrite; or only some of them.
Scores: TypeAlias = Tensor | Shortlist

_BLOCK_CELLS = 3_000_000  # the scores of one block stay in the processor's cache


class Scorer(Protocol):
    @property
    def log(self) -> EventLog: ...

    def score(self, query: Query) -> Scores: ...

    def cells(self, query: Query) -> Ints:
        """Roughly how many numbers scoring each row holds at once."""


def top_k(model: Scorer, query: Query) -> Shortlist:
    """The model's own best items for each row. A row without events gets none."""

    @torch.no_grad()
    def rank(rows: Ints) -> Shortlist:
        block = query if len(rows) == len(query) else query.take(rows)
        best = best_of(model.score(block), block)
        return Shortlist(rows[best.row], best.item, best.score)

    return Shortlist.joined(parallel_map(rank, blocks(query, model.cells(query))))


def blocks(query: Query, cells: Ints) -> list[Ints]:
    """The rows that have events, in groups small enough to score at once."""
    rows = np.flatnonzero(query.history.lengths)
    return [rows[part] for part in batches_within(cells[rows], _BLOCK_CELLS)]


def best_of(scores: Scores, query: Query) -> Shortlist:
    """Filter one block of scores, and keep the best K of each row, in order."""
    if isinstance(scores, Tensor):
        contenders = _dense_contenders(scores, query)
    elif len(scores):
        contenders = _sparse_contenders(scores, query)
    else:
        return scores
    order = sort_order(contenders.row, descending_key(contenders.score), contenders.item)
    return contenders.select(order[places(contenders.row[order]) < query.filters.k])


def with_fallback(lists: Shortlist, log: EventLog, query: Query) -> tuple[Shortlist, Mask]:
    """Fill short lists with best-sellers, and mark the rows that were added."""
    listed = np.bincount(lists.row, minlength=len(query))
    short = np.flatnonzero(listed < query.filters.k)
    if not len(short):
        return lists, np.zeros(len(lists), bool)
    own = Pairs.of(len(query), lists.row, lists.item)
    needy = query.take(short)
    offers = in_one_order(log.best_sellers, log.popularity, needy)
    row = short[offers.row]
    new = (own.find(row, offers.item) < 0) & (needy.excluded.find(offers.row, offers.item) < 0)
    row, item, score = row[new], offers.item[new], offers.score[new]
    # Popularity is below 1, so this keeps a list's scores from rising down the list.
    shift = np.zeros(len(query), np.float32)
    shift[lists.row] = lists.score - 1
    added = Shortlist(row, item, score + shift[row])
    added = added.select(added.place + listed[row] < query.filters.k)
    filled = Shortlist.joined([lists, added])
    order = sort_order(filled.row)
    return filled.select(order), order >= len(lists)


def in_one_order(order: Ints, scores: np.ndarray, query: Query) -> Shortlist:
    """Enough of the first allowed items of `order` to give every row K after its exclusions."""
    if query.filters.allowed is not None:
        order = order[query.filters.allowed[order]]
    row = rows_of(np.minimum(query.excluded.lengths + query.filters.k, len(order)))
    item = order[places(row)]
    return Shortlist(row, item, scores[item])


def _dense_contenders(scores: Tensor, query: Query) -> Shortlist:
    """The items at or above a bound that the K-th best must reach.

    The K-th largest of the maxima of groups of items is such a bound. Maxima take one fast
    pass, and only the few groups that reach the bound are looked into.
    """
    filters, (rows, items) = query.filters, scores.shape

    def here(array: Ints | Mask) -> Tensor:
        return torch.as_tensor(array, device=scores.device)

    if filters.allowed is not None:
        scores.masked_fill_(here(~filters.allowed), -math.inf)
    scores[here(query.excluded.row), here(query.excluded.item)] = -math.inf
    depth = max(math.isqrt(items // filters.k), 1)
    groups = items // depth
    grouped = scores[:, : depth * groups].view(rows, depth, groups)
    # Leftover columns are groups of one.
    maxima = torch.cat([grouped.amax(1), scores[:, depth * groups :]], 1).cpu().numpy()
    _require_numbers(maxima)
    kth = max(maxima.shape[1] - filters.k, 0)
    bound = np.maximum(np.partition(maxima, kth, axis=1)[:, kth], np.finfo(np.float32).min)
    row, group = np.divmod(np.flatnonzero(maxima >= bound[:, None]), maxima.shape[1])
    first = np.where(group < groups, group, group + (depth - 1) * groups)
    item = first[:, None] + groups * np.arange(depth)
    cells = row[:, None] * items + np.minimum(item, items - 1)
    score = scores.take(here(cells)).cpu().numpy()
    reaches = score >= bound[row, None]
    reaches[group >= groups, 1:] = False
    kept = np.flatnonzero(reaches)
    return Shortlist(row[kept // depth], item.ravel()[kept], score.ravel()[kept])


def _sparse_contenders(scores: Shortlist, query: Query) -> Shortlist:
    _require_numbers(scores.score)
    filters = query.filters
    if filters.allowed is not None:
        scores = scores.select(filters.allowed[scores.item])
    needed = query.excluded.lengths + filters.k
    if len(scores) > 4 * needed.sum():  # a sort of bare scores is cheaper than the full one
        table = np.full((len(query), scores.place.max() + 1), -np.inf, np.float32)
        table[scores.row, scores.place] = scores.score
        table.sort(axis=1)
        bound = table[np.arange(len(query)), np.maximum(table.shape[1] - needed, 0)]
        scores = scores.select(np.flatnonzero(scores.score >= bound[scores.row]))
    return scores.select(query.excluded.find(scores.row, scores.item) < 0)


def _require_numbers(scores: np.ndarray) -> None:
    if not (scores < np.inf).all():
        raise NumericalError("The model gave scores that are NaN or infinite. Train it again.")
