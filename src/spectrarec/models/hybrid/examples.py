"""Building the ranker's training set: sources see a fold's visible events, and labels follow."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from spectrarec.arrays import Mask
from spectrarec.data.events import EventLog
from spectrarec.evaluation.heldout import HeldOut
from spectrarec.models.contract import Model
from spectrarec.models.hybrid.folds import Fold, Plan
from spectrarec.models.hybrid.indexing import indexed
from spectrarec.models.hybrid.model import Hybrid
from spectrarec.models.neural import NeuralRecommender
from spectrarec.models.ranking.sampling import sample_lists
from spectrarec.models.ranking.training_set import TrainingSet
from spectrarec.pipeline.features import feature_names
from spectrarec.pipeline.lists import ItemLists

_USERS_PER_PORTION = 4000
_WANTED_SHARES = (1, 0.5)  # of `examples`: from the folds by user, and from those by time
_LATEST_SHARE = 0.25  # and from each of the latest folds

_CANDIDATES = 1_440_000  # in `examples` lists
_LIST_SIZES = (32, 256)


class ExampleBuilder:
    """Draws lists through the very code that answers requests."""

    def __init__(
        self,
        model: Hybrid,
        sources: list[Model[Any]],
        log: EventLog,
        plan: Plan,
        stopping: Mask,
        rng: np.random.Generator,
        on_time_split: Callable[[Hybrid, EventLog], None] = lambda model, later: None,
    ) -> None:
        """The lists of the `stopping` [users] hold only what the model's lists may hold.

        `on_time_split` is given the model of each such fold, and the purchases that follow.
        """
        self.model, self.sources, self.log, self.plan, self.rng = model, sources, log, plan, rng
        self.stopping, self.on_time_split = stopping, on_time_split
        lists = min(sum(len(fold.held) for folds in plan for fold in folds), model.options.examples)
        self.list_size = model.options.list_size or int(np.clip(_CANDIDATES // lists, *_LIST_SIZES))
        self._last: tuple[Fold, Hybrid] | None = None
        self._coming: dict[Fold, Callable[[], list[Model[Any]]]] = {}
        # Every source takes part in the first fold.
        self.feature_names = feature_names(self.model_of(plan.by_user[0]).sources)

    @property
    def most_lists(self) -> int:
        """That `from_folds` and `from_latest` give in all."""
        by_user, by_time, latest = self.plan
        kinds = by_user, by_time, *([fold] for fold in latest)
        shares = *_WANTED_SHARES, *[_LATEST_SHARE] * len(latest)
        wanted = (share * self.model.options.examples + _USERS_PER_PORTION for share in shares)
        held = (sum(len(fold.held) for fold in folds) for folds in kinds)
        return int(sum(map(min, held, wanted, strict=True)))

    def from_folds(self) -> Iterator[TrainingSet]:
        by_user, by_time, latest = self.plan
        self._count_ahead([*by_time, *latest][0])
        yield from self._take(by_user, _WANTED_SHARES[0])
        self._count_ahead(latest[0])
        yield from self._take(by_time, _WANTED_SHARES[1])
        self.forget_fold()

    def from_latest(self) -> Iterator[TrainingSet]:
        for fold in self.plan.latest:
            yield from self._take([fold], _LATEST_SHARE)
        self.forget_fold()

    def forget_fold(self) -> None:
        """A large shop's tables are large."""
        self._last = None

    def _take(self, folds: list[Fold], share: float) -> Iterator[TrainingSet]:
        """From each fold in turn, until there are about so many of the lists that are wanted."""
        wanted = share * self.model.options.examples
        for parts in (parts for fold in folds if len(fold.held) for parts in self._portions(fold)):
            yield from parts
            if (wanted := wanted - sum(map(len, parts))) <= 0:
                break

    def from_held_out(
        self, model: Hybrid, held: HeldOut, discovery: Mask, on_sale: Mask | None = None
    ) -> list[TrainingSet]:
        """In blocks, a list for each user who has a held-out purchase among their candidates."""
        log, present = model.log, feature_names(model.sources)
        columns = np.array(
            [present.index(n) if n in present else -1 for n in self.feature_names], np.int64
        )
        request = held.request(log, 1, exclude_seen="none")
        if on_sale is not None:
            request.allowed, request.filter[:] = on_sale[None], 0
        truth = replace(held.truth, keys=held.truth.keys[held.truth.item < len(log.items)])
        labels = ItemLists(truth.offsets, truth.item.astype(np.int32)), discovery[held.users]
        return sample_lists(
            model, model.ranker_input, request, columns, *labels, self.list_size, self.rng
        )

    def _portions(self, fold: Fold) -> Iterator[list[TrainingSet]]:
        """A large shop's fold holds more lists than are wanted."""
        model = self.model_of(fold)
        listable = fold.held.listable(model.log, self.stopping[fold.held.users])
        portions = -(-len(listable) // _USERS_PER_PORTION) if model.sources else 0
        on_sale = self._on_sale(fold, model.log.whole)
        for portion in range(portions):
            held = listable.take(np.arange(len(listable)) % portions == portion)
            yield self.from_held_out(model, held, fold.discovery, on_sale)

    def _on_sale(self, fold: Fold, visible: EventLog) -> Mask | None:
        """[items]: those that may have been on sale then. A catalogue is today's.

        One that first sold later was launched later. One that has never sold shows how often a
        new item fails, but only beside others that took off: alone, it would bury all new ones.
        """
        log = self.log
        if log.catalogue is None:
            return None
        earlier, on_sale = visible.item_events > 0, np.zeros(len(log.items), bool)
        on_sale[fold.held.truth.item] = True
        if fold.horizon is not None:
            on_sale[log.history.item[fold.horizon]] = True
            if (on_sale & ~earlier).any():
                on_sale |= log.item_events == 0
        marks: Mask = earlier | on_sale
        return marks

    def model_of(self, fold: Fold) -> Hybrid:
        """A model without a ranker, whose sources know only the fold's visible events."""
        if self._last is not None and self._last[0] is fold:
            return self._last[1]
        self.forget_fold()
        self._count_ahead(fold)
        sources, model = self._coming.pop(fold)(), copy.copy(self.model)
        model.assemble(sources[0].log if sources else self._visible(fold), sources, None)
        self._last = fold, model
        if fold.horizon is not None:
            self.on_time_split(model, self.log.select(fold.horizon))
        return model

    def _count_ahead(self, fold: Fold) -> None:
        sources = [s for s in self.sources if fold.neural or not isinstance(s, NeuralRecommender)]
        if fold not in self._coming:
            self._coming[fold] = indexed(partial(self._visible, fold), sources, self.log)

    def _visible(self, fold: Fold) -> EventLog:
        return self.log.seen(fold.visible, fold.before).net
