"""Models that keep each item's nearest neighbours, and score by summing over a user's events."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from spectrarec.arrays import Floats, Ints
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Histories
from spectrarec.models.base import Recommender
from spectrarec.models.contract import Opinion, as_shortlist
from spectrarec.models.counting.nearest import Neighbors
from spectrarec.models.counting.weights import NEWEST_EVENTS, DecayOptions, event_weights
from spectrarec.options import option
from spectrarec.ranking.pairs import Pairs, Shortlist
from spectrarec.ranking.query import Query
from spectrarec.ranking.topk import Scores

_PROPOSING_EVENTS = 60


class NeighborOptions(DecayOptions):
    neighbors: int = option(100, "Neighbours kept per item.", ge=1, tune=(20, 50, 100, 200))


Config = TypeVar("Config", bound=NeighborOptions)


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
        return event_weights(self.log, history, self.options.decay)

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
        wanted = np.array(self.log.behaviors) != self.log.dislike
        history = history.select(wanted[history.behavior])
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
