"""Each user's chance of buying: that they buy at all, times that it is one of some items."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from spectrarec.arrays import Floats, Ints, part_of
from spectrarec.data.events import EventLog
from spectrarec.data.histories import among
from spectrarec.models.audience.activity import ACTIVITY_FEATURES, activity_features
from spectrarec.models.audience.classifier import log_odds, sigmoid
from spectrarec.models.contract import Model, State
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.features import compute_features, feature_names
from spectrarec.pipeline.lists import ItemLists
from spectrarec.pipeline.request import Request
from spectrarec.threads import parallel_map

# Those whose features of an item do not depend on which other items are asked about.
SOURCES = ("recent", "buy-again", "trending", "itemknn", "cobought", "content")
_PAIRS_PER_BLOCK, _USERS_PER_BLOCK = 16_000, 2000
# Someone who buys one of several items tends to buy more of them. So the rates of all are taken
# to share a factor, with a gamma distribution of this shape.
_SHAPE = 1.0


@dataclass(frozen=True, eq=False)
class Audience:
    log: EventLog
    horizon: int
    shared: Sequence[Model[Any]]  # of which it reads the `SOURCES`
    weights: State  # of two classifiers, under "user." and "pair."

    @cached_property
    def sources(self) -> list[Model[Any]]:
        return [source for source in self.shared if source.name in SOURCES]

    @property
    def feature_names(self) -> tuple[str, ...]:
        return (*feature_names(self.sources), *ACTIVITY_FEATURES)

    @cached_property
    def activity(self) -> Floats:
        """[features, users]"""
        return activity_features(self.log, self.horizon)

    def chances(self, items: Ints | None) -> Floats:
        """[users]: of buying any of the items within the horizon; with None, of buying at all."""
        at_all = sigmoid(log_odds(part_of(self.weights, "user."), self.activity.T))
        if items is None:
            return at_all
        size = int(np.clip(_PAIRS_PER_BLOCK // len(items), 1, _USERS_PER_BLOCK))
        blocks = Request.of(self.log, np.arange(len(self.log.users))).split(size)
        any_of: Floats = np.concatenate(parallel_map(partial(self._any_of, items), blocks))
        return at_all * any_of

    def pair_features(self, context: Context, pairs: ItemLists) -> Floats:
        """[pairs, features]: in training and in answering."""
        of_users = self.activity[:, context.users[pairs.row]]
        return np.concatenate([compute_features(self.sources, context, pairs), of_users]).T

    def _any_of(self, items: Ints, request: Request) -> Floats:
        """[rows], for users who do buy something."""
        context, rows = Context.of(self.log, request), len(request)
        pairs = ItemLists(np.arange(rows + 1) * len(items), np.tile(items, rows))
        features = self.pair_features(context, pairs)
        each = sigmoid(log_odds(part_of(self.weights, "pair."), features))
        if (rejected := context.rejected) is not None:
            each[among(*pairs, rejected.offsets, rejected.item, context.marks)] = 0
        rates = np.maximum(1 - each, 1e-9) ** (-1 / _SHAPE) - 1
        any_of: Floats = 1 - (1 + rates.reshape(rows, -1).sum(1)) ** -_SHAPE
        return any_of
