"""Models that keep each item's nearest neighbours, and score by summing over a user's events."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor

from spectrarec.arrays import Floats, Ints, batches_within, distinct, sort_order
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Histories
from spectrarec.models.base import Recommender
from spectrarec.models.contract import Opinion, as_shortlist
from spectrarec.options import Options, option
from spectrarec.ranking.pairs import Pairs, Shortlist
from spectrarec.ranking.query import Query
from spectrarec.ranking.topk import Scores
from spectrarec.threads import parallel_map

NEWEST_EVENTS = 500  # per user: counting pairs is quadratic, and a bot would stall it
_PRODUCTS_PER_BLOCK = 4_000_000
_PROPOSING_EVENTS = 60
_PROPOSING_NEIGHBORS = 20


class NeighborOptions(Options):
    neighbors: int = option(100, "Neighbours kept per item.", ge=1, tune=(20, 50, 100, 200))
    decay: float = option(
        0.5, "An event counts 1 / (1 + later moments) to this power.", ge=0, tune=(0.0, 0.5, 1.0)
    )


Config = TypeVar("Config", bound=NeighborOptions)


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

        work = np.append(0, np.cumsum(np.diff(right.indptr)[left.indices]))
        parallel_map(fill, batches_within(np.diff(work[left.indptr]) + 1, _PRODUCTS_PER_BLOCK))
        weight /= weight.sum() / max((item >= 0).sum(), 1) or 1  # a usual weight is 1
        return cls(item, weight)

    def matrix(self, depth: int | None = None) -> csr_array:
        item, weight = self.item[:, :depth], self.weight[:, :depth]
        offsets = np.append(0, np.cumsum((item >= 0).sum(1))).astype(np.int32)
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


class NeighborRecommender(Recommender[Config]):
    options_type = NeighborOptions
    _surroundings: Floats | None = None

    @abstractmethod
    def factors(self, log: EventLog) -> tuple[csr_array, csr_array]:
        """Two matrices whose product holds the similarity of every item to every item."""

    @abstractmethod
    def phrase(self, item: str) -> str:
        """What it means to be a neighbour of this item."""

    def observe(self, log: EventLog) -> None:
        super().observe(log)
        self._surroundings = None
        newest = replace(log, history=log.history.newest(NEWEST_EVENTS))
        self.neighbors = Neighbors.of_product(*self.factors(newest), self.options.neighbors)

    def state(self) -> dict[str, Tensor]:
        return {
            name: torch.from_numpy(getattr(self.neighbors, name)) for name in ("item", "weight")
        }

    def restore(self, log: EventLog, state: Mapping[str, Tensor]) -> None:
        self._log, self.neighbors = log, Neighbors(state["item"].numpy(), state["weight"].numpy())

    def cells(self, query: Query) -> Ints:
        return 2 * self.options.neighbors * np.minimum(query.history.lengths, NEWEST_EVENTS)

    def event_weights(self, history: Histories) -> Floats:
        recency = (1 + history.moments_after).astype(np.float32) ** -self.options.decay
        weights: Floats = recency * behavior_weights(self.log)[history.behavior]
        return weights

    def summed(self, history: Histories, similarity: csr_array) -> Shortlist:
        parts = (self.event_weights(history), history.item, history.offsets.astype(np.int32))
        return as_shortlist(csr_array(parts, (len(history), len(self.log.items))) @ similarity)

    def score(self, query: Query) -> Scores:
        return self.summed(query.past.newest(NEWEST_EVENTS), self.neighbors.with_self)

    def similarity(self, items: Ints) -> Scores:
        return as_shortlist(self.neighbors.all[items])

    def surroundings(self) -> Floats:
        """Per item: how close its neighbours are, how busy, and how well they convert."""
        if self._surroundings is None:
            log, near = self.log, self.neighbors.all
            events = np.bincount(log.history.item, minlength=len(log.items))
            converts = np.log((log.buyers + 1.5) / (events * log.buyers.sum() / len(log) + 1.5))
            total = near.sum(axis=1) + 0.1
            means = [near @ values / total for values in (np.log1p(events), converts)]
            closeness = [np.log(total), np.log(self.neighbors.weight[:, 0] + 0.1)]
            self._surroundings = np.array([*closeness, *means], np.float32)
        return self._surroundings

    def consult(self, query: Query) -> Opinion:
        return NeighborOpinion(self, query)

    def reasons(self, query: Query, pairs: Pairs) -> list[str | None]:
        history = query.past.newest(NEWEST_EVENTS)
        event, pair, weight = self.neighbors.links(history, pairs)
        strongest = np.argsort(weight * self.event_weights(history)[event], kind="stable")
        anchor = np.full(len(pairs), -1)
        anchor[pair[strongest]] = history.item[event[strongest]]
        return [self.phrase(self.log.items.text[item]) if item >= 0 else None for item in anchor]


class NeighborOpinion(Opinion):
    model: NeighborRecommender[NeighborOptions]

    def proposals(self, query: Query) -> Scores:
        return self.model.summed(
            self.query.past.newest(_PROPOSING_EVENTS), self.model.neighbors.nearest
        )

    def evidence(self, pairs: Pairs) -> list[Floats]:
        """The summed similarity to each behaviour's events, the greatest, and the recent."""
        log, history = self.model.log, self.query.past.newest(NEWEST_EVENTS)
        event, pair, weight = self.model.neighbors.links(history, pairs)
        behaviors = len(log.behaviors)
        cell = history.behavior[event] * np.int64(len(pairs)) + pair
        sums = [*np.bincount(cell, weight, behaviors * len(pairs)).reshape(behaviors, -1)]
        greatest = np.zeros(len(pairs), np.float32)
        np.maximum.at(greatest, pair, weight)
        sums += [greatest, np.bincount(pair, minlength=len(pairs))]
        if log.timed:
            recency = 1 / (1 + history.moments_after[event])
            sums += [np.bincount(pair, weight * recency**power, len(pairs)) for power in (1, 3)]
        return [
            *np.log1p(4 * np.array(sums, np.float32)),
            *self.model.surroundings().take(pairs.item, axis=1),
        ]


def behavior_weights(log: EventLog) -> Floats:
    """A target event counts as two others."""
    return np.array([1] * log.target_index + [2], np.float32)


def interest(log: EventLog) -> csr_array:
    """Users by items: the summed weights of the behaviours that the pair has."""
    parts = [weight * log.matrix(b) for b, weight in enumerate(behavior_weights(log))]
    return sum(parts[1:], parts[0])
