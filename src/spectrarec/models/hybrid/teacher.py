"""Training the hybrid model: sources on what is visible, and the ranker on what is hidden."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import torch

from spectrarec.arrays import Ints, Mask
from spectrarec.data.events import EventLog
from spectrarec.evaluation.heldout import HeldOut
from spectrarec.models.base import Recommender
from spectrarec.models.hybrid.candidates import cells_for, gather
from spectrarec.models.hybrid.lessons import Lessons
from spectrarec.models.hybrid.options import HybridOptions
from spectrarec.models.hybrid.ranker import Ranker, RankerObjective
from spectrarec.models.hybrid.rounds import Round, plan_rounds
from spectrarec.models.neural import NeuralRecommender
from spectrarec.models.registry import create
from spectrarec.models.verdict import FEWEST_USERS
from spectrarec.ranking.pairs import Pairs
from spectrarec.ranking.topk import blocks
from spectrarec.threads import parallel_map
from spectrarec.training.loop import train
from spectrarec.training.run import Epoch, Run

CHECKING_USERS = 4000
_CHECKING_SHARE = 0.15  # of the users: their lists judge the ranker before they train it
_FEWEST_LESSONS = 150
_USERS_PER_PORTION = 8000
_STAND_INS = ("recent", "itemknn", "popular")


class Teacher:
    def __init__(
        self, sources: list[Recommender[Any]], options: HybridOptions, log: EventLog, run: Run
    ) -> None:
        self.sources, self.options, self.log, self.run = sources, options, log, run
        self.plan = plan_rounds(log, 2 * options.examples, run.rng("rounds"))
        self.checking = np.zeros(len(log.users), bool)
        self._widths: list[int] = []

    @property
    def first_visible(self) -> EventLog:
        return self.log.select(self.plan[0][0].visible)

    def new_ranker(self, valid: HeldOut | None) -> Ranker | None:
        """Train the sources and gather the lessons. None if there are too few to learn from."""
        if sum(len(each.held) for kind in self.plan for each in kind) < _FEWEST_LESSONS:
            return None
        if valid is None:
            share = min(_CHECKING_SHARE, CHECKING_USERS / len(self.plan[0][0].held))
            self.checking = self.run.rng("checking").random(len(self.log.users)) < share
        self._train_neural_sources()
        if not (parts := [*self._all_lessons()]):
            return None
        self.lessons = Lessons.joined(parts)
        if (~self.checking[self.lessons.users]).sum() < _FEWEST_LESSONS:
            return None
        self.run.seed_torch("weights")
        ranker = Ranker(self.lessons.features.shape[1], self.options.width)
        ranker.standardize_for(self.lessons.features)
        return ranker.to(self.run.device)

    def train_apart(self, ranker: Ranker) -> list[Epoch]:
        """Train on most users' lists, and stop early on those of the rest."""
        apart = self.checking[self.lessons.users]
        return self._train(ranker, ~apart, self._objective(ranker, self.lessons, apart), "ranker")

    def train_on_all(self, ranker: Ranker) -> list[Epoch]:
        return self._train(ranker, None, None, "ranker on all users", epochs=1)

    def train_against(self, ranker: Ranker, valid: HeldOut) -> list[Epoch]:
        """Stop early on the user's own validation purchases, once the sources know the log."""
        exam = Lessons.joined(self._lessons(self.log, valid, np.zeros_like(self.checking), True))
        return self._train(ranker, None, self._objective(ranker, exam, None), "ranker")

    def checked_purchases(self) -> HeldOut:
        """Hidden from `first_visible`, and not yet learned from by the ranker."""
        first = self.plan[0][0]
        held = first.held.take((self.checking & ~first.discovering)[first.held.users])
        return held.listable(self.first_visible)

    def best_simple_source(self, valid: HeldOut | None) -> Recommender[Any]:
        """The best on what little can be held out; with nearly nothing, the first."""
        rules, visible = [create(name) for name in _STAND_INS], self.log
        if valid is None and self.plan:
            visible, valid = self.first_visible, self.plan[0][0].held
        if valid is None or len(valid) < FEWEST_USERS // 3:
            return rules[0]
        for rule in rules:
            rule.observe(visible)
        return max(rules, key=lambda rule: valid.measure(rule, "ndcg@10"))

    def _train_neural_sources(self) -> None:
        """On the events that are visible in every round in which they take part."""
        rounds = [[each for each in kind if each.neural] for kind in self.plan]
        blind = self.log.select(np.logical_and.reduce([r.visible for kind in rounds for r in kind]))
        if not blind.history.moments_after.any():  # what is left to them has no order to learn
            self.sources[:] = [
                s for s in self.sources if not (s.needs_time and isinstance(s, NeuralRecommender))
            ]
        held = rounds[0][-1].held  # the deepest follows on from what they see
        held = held.take(~self.checking[held.users])
        for source in self.sources:
            if isinstance(source, NeuralRecommender):
                valid = held if len(held) >= FEWEST_USERS else None
                source.train_anew(blind, valid, self.run.within(source.name))

    def _all_lessons(self) -> Iterator[Lessons]:
        for kind, wanted in zip(self.plan, (1, 0.5), strict=False):
            gathered = 0
            for parts in chain.from_iterable(map(self._lessons_of, kind)):
                yield from parts
                gathered += sum(map(len, parts))
                if gathered >= wanted * self.options.examples:
                    break

    def _lessons_of(self, each: Round) -> Iterator[list[Lessons]]:
        """In portions, since a large shop's round holds more than is wanted."""
        visible = self.log.select(each.visible)
        for source in self._present(each.neural):
            source.observe(visible)
        portions = -(-len(each.held) // _USERS_PER_PORTION)
        for portion in range(portions):
            held = each.held.take(np.arange(len(each.held)) % portions == portion)
            yield self._lessons(visible, held, each.discovering, each.neural)

    def _present(self, neural: bool) -> list[Recommender[Any]]:
        return [s for s in self.sources if neural or not isinstance(s, NeuralRecommender)]

    def _lessons(
        self, visible: EventLog, held: HeldOut, discovering: Mask, neural: bool
    ) -> list[Lessons]:
        """In blocks, a lesson for each user whose hidden purchase is among their candidates."""
        present, quota = self._present(neural), self.options.candidates
        if not present:
            return []
        query = held.query(visible, 1)
        query = query.asking(replace(query.filters, hidden=np.zeros_like(query.filters.hidden)))

        @torch.no_grad()
        def lessons(rows: Ints) -> Lessons:
            block, users = query.take(rows), held.users[rows]
            pairs, tables = gather(present, block, quota)
            if neural:
                self._widths = [len(table) for table in tables]
            found = dict(zip(present, tables, strict=True))
            columns = [
                found[source]
                if source in found
                else np.full((width, len(pairs)), np.nan, np.float32)
                for source, width in zip(self.sources, self._widths, strict=True)
            ]
            features = torch.from_numpy(np.concatenate(columns)).half().T.contiguous().numpy()
            bought = held.truth.find(rows[pairs.row], pairs.item) >= 0
            own = Pairs.of(len(rows), block.history.row, block.history.item)
            touched = own.find(pairs.row, pairs.item) >= 0
            whole = Lessons(users, pairs.lengths, features, bought, touched)
            keep = ~(touched & discovering[users][pairs.row])
            return whole.take(np.flatnonzero(whole.labels), keep[whole.labels[pairs.row] > 0])

        return parallel_map(lessons, blocks(query, cells_for(query, quota)))

    def _objective(self, ranker: Ranker, lessons: Lessons, keep: Mask | None) -> RankerObjective:
        lists = np.arange(len(lessons)) if keep is None else np.flatnonzero(keep)
        return RankerObjective(ranker, lessons, lists, self.options.batch_size)

    def _train(
        self,
        ranker: Ranker,
        keep: Mask | None,
        exam: RankerObjective | None,
        stage: str,
        **changes: Any,
    ) -> list[Epoch]:
        objective = self._objective(ranker, self.lessons, keep)
        decay = self.options.weight_decay / len(objective.lists)
        options = self.options.model_copy(update={"weight_decay": decay, **changes})
        validate = exam.likelihood if exam and len(exam.lists) else None
        return train(objective, options, self.run.within(stage), validate, "log-likelihood")
