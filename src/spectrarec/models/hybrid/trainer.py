"""The order of training for the hybrid model: neural sources, the ranker, and then all events."""

from typing import Any

import numpy as np

from spectrarec.arrays import Mask
from spectrarec.data.events import EventLog
from spectrarec.data.pairs import Pairs
from spectrarec.errors import InputError
from spectrarec.evaluation.heldout import HeldOut
from spectrarec.models.contract import Model
from spectrarec.models.hybrid.examples import ExampleBuilder
from spectrarec.models.hybrid.folds import plan_folds
from spectrarec.models.hybrid.model import Hybrid
from spectrarec.models.hybrid.network import RankerNetwork, RankerObjective
from spectrarec.models.hybrid.training_set import TrainingSet
from spectrarec.models.neural import NeuralRecommender
from spectrarec.models.registry import create
from spectrarec.models.validation import FEWEST_USERS, beside_simple_rules
from spectrarec.pipeline.ranker import Ranker
from spectrarec.threads import thread_limit
from spectrarec.training.loop import train
from spectrarec.training.run import Epoch, Run

_VALIDATION_USERS = 4000
_VALIDATION_SHARE = 0.15  # of the users: their lists stop the ranker early before they train it
_FEWEST_LISTS = 150
_STAND_INS = ("recent", "itemknn", "popular")


class HybridTrainer:
    builder: ExampleBuilder
    network: RankerNetwork

    def __init__(self, model: Hybrid, log: EventLog, valid: HeldOut | None, run: Run) -> None:
        self.model, self.log, self.valid, self.run = model, log, valid, run
        self.options = options = model.options
        ordered = log.timed and log.history.moments_after.any()
        sources: list[Model[Any]] = [options.source(name) for name in options.sources]
        self.sources = [source for source in sources if ordered or not source.needs_time]
        if not self.sources:
            raise InputError("Each of the sources needs timestamps, and this log has none.")
        for source in self.sources:
            source.device = run.device
        self.plan = plan_folds(log, 2 * options.examples, run.rng("folds"))
        self.validating = np.zeros(len(log.users), bool)  # whose lists are the validation set

    def train(self) -> None:
        examples = self._training_set()
        if examples is None:
            stand_in = self._best_simple_rule()
            stand_in.index(self.log)
            self.model.assemble(self.log, [stand_in], None)
            self.model.validation = {"stand_in": stand_in.name}
            return
        self.run.seed_torch("weights")
        self.network = RankerNetwork(len(self.builder.feature_names), self.options.width)
        self.network.fit_scaling(examples)
        self.network.standardize(examples.features)
        self.network.to(self.run.device)
        if self.valid is None:
            curve = self._train_with_own_validation(examples)
        else:
            curve = self._train_against(examples, self.valid)
        self.model.curve = [epoch for source in self.sources for epoch in source.curve] + curve

    def _training_set(self) -> TrainingSet | None:
        """None if there are too few lists to learn from."""
        if sum(len(fold.held) for folds in self.plan for fold in folds) < _FEWEST_LISTS:
            return None
        if self.valid is None:
            share = min(_VALIDATION_SHARE, _VALIDATION_USERS / len(self.plan[0][0].held))
            self.validating = self.run.rng("validation").random(len(self.log.users)) < share
        self.model.quota = self.options.candidates or self._quota()
        self._train_neural_sources()
        self.builder = ExampleBuilder(
            self.model, self.sources, self.log, self.plan, self.run.rng("lists")
        )
        if not (parts := [*self.builder.from_folds()]):
            return None
        examples = TrainingSet.join(parts)
        return (
            examples if (~self.validating[examples.users.numpy()]).sum() >= _FEWEST_LISTS else None
        )

    def _quota(self) -> int:
        """More candidates cost time, and pay only where people buy what they have not touched."""
        fold = self.plan[0][0]
        history, truth = (
            self.log.select(fold.visible).history.take(fold.held.users),
            fold.held.truth,
        )
        touched = Pairs.of(len(history), history.row, history.item).find(truth.row, truth.item) >= 0
        return 25 if touched.mean() >= 0.5 else 50

    def _best_simple_rule(self) -> Model[Any]:
        """The best on what little can be held out; with nearly nothing, the first."""
        rules, visible, valid = [create(name) for name in _STAND_INS], self.log, self.valid
        if valid is None and self.plan:
            visible, valid = self.log.select(self.plan[0][0].visible), self.plan[0][0].held
        if valid is None or len(valid) < FEWEST_USERS // 3:
            return rules[0]
        for rule in rules:
            rule.index(visible)
        return max(rules, key=lambda rule: valid.measure(rule, "ndcg@10"))

    def _train_neural_sources(self) -> None:
        """Once, on the events that are visible in every fold in which they take part."""
        kinds = [[fold for fold in folds if fold.neural] for folds in self.plan]
        visible = self.log.select(
            np.logical_and.reduce([f.visible for folds in kinds for f in folds])
        )
        if not visible.history.moments_after.any():  # no order is left for them to learn
            self.sources = [
                s for s in self.sources if not (s.needs_time and isinstance(s, NeuralRecommender))
            ]
        held = kinds[0][-1].held  # the purchases that come next after those events
        held = held.take(~self.validating[held.users])
        for source in self.sources:
            if isinstance(source, NeuralRecommender):
                valid = held if len(held) >= FEWEST_USERS else None
                source.train_from_scratch(visible, valid, self.run.within(source.name))

    def _train_with_own_validation(self, examples: TrainingSet) -> list[Epoch]:
        """Stop early on some users' lists, report on those users, and then learn from them too."""
        apart = self.validating[examples.users.numpy()]
        curve = self._train_ranker(
            "ranker", self._objective(examples, ~apart), self._objective(examples, apart)
        )
        fold, model = self.plan[0][0], self.builder.first_model
        model.ranker = self._ranker()
        held = fold.held.take((self.validating & ~fold.discovery)[fold.held.users])
        self.model.validation = beside_simple_rules(model, held.listable(model.log))
        curve += self._train_ranker("ranker on all users", self._objective(examples), epochs=1)
        self.model.assemble(self.log, self._fine_tuned_sources(), self._ranker())
        return curve

    def _train_against(self, examples: TrainingSet, valid: HeldOut) -> list[Epoch]:
        """Stop early on the caller's validation purchases, once the sources know the whole log."""
        model, valid = self.model, valid.sample(_VALIDATION_USERS, self.run.rng("validation"))
        model.assemble(self.log, self._fine_tuned_sources(), None)
        lists = TrainingSet.join(
            self.builder.from_held_out(model, valid, np.zeros_like(self.validating))
        )
        self.network.standardize(lists.features)
        curve = self._train_ranker("ranker", self._objective(examples), self._objective(lists))
        model.ranker = self._ranker()
        model.validation = beside_simple_rules(model, valid)
        return curve

    def _fine_tuned_sources(self) -> list[Model[Any]]:
        for source in self.sources:
            source.fine_tune(self.log, self.run.within(source.name))
        return [source.as_source() for source in self.sources]

    def _ranker(self) -> Ranker:
        return Ranker(self.builder.feature_names, self.network.weights())

    def _objective(self, examples: TrainingSet, keep: Mask | None = None) -> RankerObjective:
        lists = np.arange(len(examples)) if keep is None else np.flatnonzero(keep)
        return RankerObjective(self.network, examples, lists, self.options.batch_size)

    def _train_ranker(
        self,
        stage: str,
        objective: RankerObjective,
        validation: RankerObjective | None = None,
        **changes: Any,
    ) -> list[Epoch]:
        decay = self.options.weight_decay / len(objective.lists)
        options = self.options.model_copy(update={"weight_decay": decay, **changes})
        validate = validation.likelihood if validation and len(validation.lists) else None
        # Its steps are too small to share: threads would wait for each other at every one.
        with thread_limit(1):
            return train(objective, options, self.run.within(stage), validate, "log-likelihood")
