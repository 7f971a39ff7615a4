"""Sparse products, and from them each item's nearest neighbours."""

import numpy as np

from spectrarec.arrays import Ints, batches_within, inverse_root
from spectrarec.data.events import EventLog
from spectrarec.jit import compiled, item_marks, prefetch
from spectrarec.models.counting.weights import NEWEST_EVENTS, from_csr
from spectrarec.pipeline.constraints import Constraints
from spectrarec.pipeline.lists import ScoredLists, allocate, trimmed, unmark
from spectrarec.pipeline.selection import top_k
from spectrarec.threads import parallel_map

_ENTRIES_PER_BLOCK = 500_000


def cosine_neighbors(log: EventLog, count: int) -> ScoredLists:
    """By the cosine between items' sets of users."""
    touched = log.newest_events(NEWEST_EVENTS).matrix()
    touched.data *= inverse_root(np.bincount(touched.indices))[touched.indices]
    return nearest_neighbors(from_csr(touched.T.tocsr()), from_csr(touched), count)


def nearest_neighbors(left: ScoredLists, right: ScoredLists, count: int) -> ScoredLists:
    """`largest_products`, scaled to a mean of 1."""
    table = largest_products(left, right, count)
    if len(table.score):
        table.score[:] /= table.score.mean()
    return table


def largest_products(left: ScoredLists, right: ScoredLists, count: int) -> ScoredLists:
    """The `count` largest entries off the diagonal in each row of `left @ right`, largest first.

    The product, [items, items], is never held whole.
    """
    items = len(left.offsets) - 1

    def block(rows: slice) -> ScoredLists:
        part = left._replace(offsets=left.offsets[rows.start : rows.stop + 1])
        others = Constraints.other_than(np.arange(rows.start, rows.stop), count, items)
        return top_k(product(part, right, items, items, item_marks(items)), others)

    sizes = _product_sizes(left, right, items, items) + 1
    return ScoredLists.stack(parallel_map(block, batches_within(sizes, _ENTRIES_PER_BLOCK)))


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
