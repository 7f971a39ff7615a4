"""Each item's nearest neighbours, as a table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array, diags_array

from spectrarec.arrays import Floats, Ints, batches_within, distinct, offsets_of, sort_order
from spectrarec.data.histories import Histories
from spectrarec.ranking.pairs import Pairs, Shortlist
from spectrarec.threads import parallel_map

_PRODUCTS_PER_BLOCK = 4_000_000
_PROPOSING_NEIGHBORS = 20


@dataclass(frozen=True, eq=False)
class Neighbors:
    """Items by neighbours, nearest first. An empty slot holds the item -1, with weight 0."""

    item: Ints
    weight: Floats

    @classmethod
    def of_product(cls, left: csr_array, right: csr_array, count: int) -> Self:
        """The largest entries off the diagonal of `left @ right`, which is never held whole."""
        item = np.full((left.shape[0], count), -1, np.int32)
        weight = np.zeros(item.shape, np.float32)

        def fill(rows: slice) -> None:
            product = left[rows] @ right
            found = _largest(product, count + 1)
            found = found.select(found.item != found.row + rows.start)
            found = found.select(sort_order(found.row, -found.score.view(np.int32), found.item))
            found = found.select(found.place < count)
            item[rows][found.row, found.place] = found.item
            weight[rows][found.row, found.place] = found.score

        work = offsets_of(np.diff(right.indptr)[left.indices])
        parallel_map(fill, batches_within(np.diff(work[left.indptr]) + 1, _PRODUCTS_PER_BLOCK))
        weight /= weight.sum() / max((item >= 0).sum(), 1) or 1  # a usual weight is 1
        return cls(item, weight)

    def matrix(self, depth: int | None = None) -> csr_array:
        item, weight = self.item[:, :depth], self.weight[:, :depth]
        offsets = offsets_of((item >= 0).sum(1)).astype(np.int32)
        return csr_array((weight[item >= 0], item[item >= 0], offsets), (len(item),) * 2)

    @cached_property
    def all(self) -> csr_array:
        return self.matrix()

    @cached_property
    def with_self(self) -> csr_array:
        """An item is as near to itself as to its nearest neighbour."""
        return self.all + diags_array(self.weight[:, 0])

    @cached_property
    def nearest(self) -> csr_array:
        return self.matrix(_PROPOSING_NEIGHBORS)

    def links(self, history: Histories, pairs: Pairs) -> tuple[Ints, Ints, Floats]:
        """Each event, pair and weight where the pair's item is a neighbour of the event's."""
        # A table of the pairs over just the items that they hold; column 0 is every other item.
        items = distinct(pairs.item)
        column = np.zeros(len(self.item) + 1, np.intp)
        column[items] = np.arange(1, len(items) + 1)
        table = np.zeros(
            (pairs.rows, len(items) + 1), np.min_scalar_type(pairs.lengths.max(initial=0))
        )
        table[pairs.row, column[pairs.item]] = pairs.place + 1
        cells = column.take(self.item.take(history.item, axis=0))
        cells += history.row[:, None] * np.intp(table.shape[1])
        found = table.take(cells).ravel()
        hit = np.flatnonzero(found > 0)
        event = hit // self.item.shape[1]
        pair = (pairs.offsets[history.row] - 1).take(event) + found.take(hit)
        return event, pair, self.weight.take(history.item, axis=0).take(hit)


def _largest(product: csr_array, count: int) -> Shortlist:
    """At least the `count` largest entries of each row."""
    lengths = np.diff(product.indptr)
    bound = np.zeros(len(lengths), np.float32)
    for row in np.flatnonzero(lengths > 2 * count):
        values = product.data[product.indptr[row] : product.indptr[row + 1]]
        bound[row] = np.partition(values, -count)[-count]
    kept = np.flatnonzero(product.data >= np.repeat(bound, lengths))
    rows = np.searchsorted(product.indptr, kept, "right") - 1
    return Shortlist(rows, product.indices[kept], product.data[kept].astype(np.float32))
