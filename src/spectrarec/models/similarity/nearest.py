"""Sparse products, and from them each item's nearest neighbours."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from spectrarec.arrays import Floats, Ints, batches_within, inverse_root, offsets_of
from spectrarec.data.events import EventLog
from spectrarec.data.shards import by_shard, is_one_shard, on_workers, summed
from spectrarec.jit import compiled, item_marks, prefetch
from spectrarec.models.similarity.weights import item_degrees, touches
from spectrarec.pipeline.constraints import Constraints
from spectrarec.pipeline.lists import ScoredLists, allocate, scale, transposed, trimmed, unmark
from spectrarec.pipeline.selection import top_k
from spectrarec.threads import parallel_map

_ENTRIES_PER_BLOCK = 500_000
_BLOCKS_AT_ONCE = 64
_ENTRIES_PER_MERGE = 6_000_000
_BINS, _BIN_SHIFT = 512, 18  # 32 bins for each halving of a score


class Similarities(NamedTuple):
    """A matrix of [items, items] that is never held whole."""

    sizes: Ints  # [items]: an upper bound on the entries in each row
    rows: Callable[[slice], ScoredLists]

    @staticmethod
    def of(left: ScoredLists, right: ScoredLists) -> Similarities:
        """`left @ right`"""
        items = len(left.offsets) - 1
        return Similarities(
            _product_sizes(left, right, items, items),
            lambda rows: product(left.rows(rows), right, items, items, item_marks(items)),
        )

    @staticmethod
    def of_columns(edges: ScoredLists, items: int) -> Similarities:
        """The dot products between the columns of [users, items]."""
        return Similarities.of(transposed(edges, items), edges)


def cosine_neighbors(log: EventLog, count: int) -> ScoredLists:
    """By the cosine between items' sets of users."""
    return with_unit_mean(
        nearest_neighbors(log, count, _cosines, summed(log, item_degrees, touches))
    )


def _cosines(shard: EventLog, degrees: Floats) -> Similarities:
    edges = scale(touches(shard), np.ones(len(shard.users), np.float32), inverse_root(degrees))
    return Similarities.of_columns(edges, len(degrees))


def with_unit_mean(table: ScoredLists) -> ScoredLists:
    """In place."""
    if len(table.score):
        table.score[:] /= table.score.mean()
    return table


def nearest_neighbors(
    log: EventLog, count: int, similarities: Callable[..., Similarities], *given: Any
) -> ScoredLists:
    """Each item's `count` nearest others, nearest first, by `similarities(shard, *given)`.

    Of several shards, each gives only its own nearest, and those are added up.
    """
    if is_one_shard(log):
        return largest(similarities(log, *given), count, len(log.items))
    tables = [*by_shard(log, _nearest_in, count, similarities, given, on_disk=True)]
    blocks = batches_within(_entries(tables) + 1, _ENTRIES_PER_MERGE)
    tasks = [(rows.start, [table.rows(rows) for table in tables]) for rows in blocks]
    return ScoredLists.stack([*on_workers(log, partial(_merged, count, len(log.items)), tasks)])


def _nearest_in(
    shard: EventLog, count: int, similarities: Callable[..., Similarities], given: tuple[Any, ...]
) -> ScoredLists:
    """In no order, and with room for the item itself, which the merge leaves out."""
    matrix = similarities(shard, *given)
    return _by_block(matrix, count + 1, lambda rows: _about_largest(matrix.rows(rows), count + 1))


def _merged(count: int, items: int, task: tuple[int, list[ScoredLists]]) -> ScoredLists:
    """From every shard's rows for the items from `first` on."""
    first, tables = task
    rows = len(tables[0].offsets) - 1
    # Row r of the sum adds up row r of each table.
    same_rows = np.arange(len(tables) * rows).reshape(-1, rows).T.ravel()
    picks = ScoredLists.of(np.arange(rows + 1) * len(tables), same_rows, np.ones(len(same_rows)))
    stacked = ScoredLists.stack(tables)
    sums = Similarities(
        _entries(tables),
        lambda some: product(picks.rows(some), stacked, items, items, item_marks(items)),
    )
    return largest(sums, count, items, first)


def _entries(tables: list[ScoredLists]) -> Ints:
    """[rows]: in all of them."""
    return reduce(np.add, (table.lengths for table in tables))


def largest(matrix: Similarities, count: int, items: int, first: int = 0) -> ScoredLists:
    """The `count` largest entries off the diagonal in each row. Row 0 is the item `first`."""

    def block(rows: slice) -> ScoredLists:
        others = Constraints.other_than(first + np.arange(rows.start, rows.stop), count, items)
        return top_k(matrix.rows(rows), others)

    return _by_block(matrix, count, block)


def _by_block(
    matrix: Similarities, count: int, block: Callable[[slice], ScoredLists]
) -> ScoredLists:
    """Each block gives at most `count` entries for each of its rows."""
    room = offsets_of(np.minimum(matrix.sizes, count))
    out = ScoredLists(room.copy(), np.empty(room[-1], np.int32), np.empty(room[-1], np.float32))
    blocks, size = batches_within(matrix.sizes + 1, _ENTRIES_PER_BLOCK), 0
    for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
        some = blocks[start : start + _BLOCKS_AT_ONCE]
        for rows, part in zip(some, parallel_map(block, some), strict=True):
            out.offsets[rows.start : rows.stop + 1] = size + part.offsets
            entries = slice(size, size := size + len(part.item))
            out.item[entries], out.score[entries] = part.item, part.score
    return ScoredLists(out.offsets, out.item[:size], out.score[:size])


@compiled
def _about_largest(lists: ScoredLists, count: int) -> ScoredLists:
    """At most `count` of each row's positive scores; none left out is 3% above one that is kept.

    The leading bits of a float rise with it, so they serve as the bins of a histogram.
    """
    rows = len(lists.offsets) - 1
    out, size = allocate(rows, min(rows * count, len(lists.item)) + 1), 0
    bins = np.empty(_BINS, np.int32)
    for row in range(rows):
        span = slice(lists.offsets[row], lists.offsets[row + 1])
        items, scores = lists.item[span], lists.score[span]
        keys, top, bins[:] = scores.view(np.int32), np.int32(0), 0
        for key in keys:
            top = max(top, key)
        for key in keys:
            bins[np.uint32(min((top - key) >> _BIN_SHIFT, _BINS - 1))] += 1
        last, spare = 0, count  # the last bin that is used, and the room that is left for it
        while last < _BINS - 1 and bins[last] <= spare:
            spare -= bins[last]
            last += 1
        for n, key in enumerate(keys):
            own = min((top - key) >> _BIN_SHIFT, _BINS - 1)
            out.item[size], out.score[size] = items[n], scores[n]
            spare -= own == last
            size += (own < last) | ((own == last) & (spare >= 0))
        out.offsets[row + 1] = size
    return trimmed(out)


@compiled
def _product_sizes(left: ScoredLists, right: ScoredLists, items: int, depth: int) -> Ints:
    """[rows]: an upper bound on the entries in each row of the product."""
    sizes = np.zeros(len(left.offsets) - 1, np.int64)
    for row in range(len(sizes)):
        for middle in left.item[left.offsets[row] : left.offsets[row + 1]]:
            sizes[row] += min(right.offsets[middle + 1] - right.offsets[middle], depth)
        sizes[row] = min(sizes[row], items)
    return sizes


@compiled
def product(
    left: ScoredLists, right: ScoredLists, items: int, depth: int, marks: Ints
) -> ScoredLists:
    """`left @ right`, with `items` columns, from the first `depth` entries of `right`'s rows."""
    total = size = 0
    for bound in _product_sizes(left, right, items, depth):
        total += bound
    out = allocate(len(left.offsets) - 1, total + 1)
    sums = marks.view(np.float32)  # every term is positive, so 0 means not yet reached
    for row in range(len(out.offsets) - 1):
        for entry in range(left.offsets[row], left.offsets[row + 1]):
            middle, weight = left.item[entry], left.score[entry]
            first = right.offsets[middle]
            ahead = right.offsets[left.item[min(entry + 4, len(left.item) - 1)]]
            for n in (ahead, ahead + 16, ahead + 32):
                prefetch(right.item, n)
                prefetch(right.score, n)
            end = min(right.offsets[middle + 1], first + depth)
            columns, values = right.item[first:end], right.score[first:end]
            for n in range(len(columns)):
                item = np.uint32(columns[n])
                before = sums[item]
                sums[item] = before + weight * values[n]
                out.item[size] = item
                size += (before == 0) & (sums[item] != 0)
        for entry in range(out.offsets[row], size):
            out.score[entry] = sums[out.item[entry]]
        unmark(marks, out.item[out.offsets[row] : size])
        out.offsets[row + 1] = size
    return trimmed(out)
