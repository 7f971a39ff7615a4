"""The order of training for the hybrid model: neural sources, the ranker, and then all events."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from spectrarec.arrays import Mask
from spectrarec.data.events import EventLog
from spectrarec.data.pairs import Pairs
from spectrarec.data.sample import Sample
from spectrarec.evaluation.heldout import HeldOut
from spectrarec.evaluation.statistics import FEWEST_USERS
from spectrarec.models.audience.trainer import AudienceTrainer
from spectrarec.models.contract import Model
from spectrarec.models.hybrid.examples import ExampleBuilder
from spectrarec.models.hybrid.folds import plan_folds
from spectrarec.models.hybrid.indexing import indexed, source_for
from spectrarec.models.hybrid.model import Hybrid
from spectrarec.models.hybrid.shrinkage import shrunk
from spectrarec.models.neural import NeuralRecommender
from spectrarec.models.ranking.network import RankerNetwork, RankerObjective, train_ranker
from spectrarec.models.ranking.training_set import TrainingSet
from spectrarec.models.registry import create
from spectrarec.models.together.trainer import CartTrainer
from spectrarec.models.validation import Validation, simple_rules
from spectrarec.pipeline.candidates import Quota
from spectrarec.pipeline.ranker import Ranker
from spectrarec.training.run import Epoch, Run

_STOPPING_USERS = 4000
_STOPPING_SHARE = 0.15  # of the users: their lists stop the ranker early before they train it
_FEWEST_LISTS = 150
_LAST_EPOCHS = 2
_MOSTLY_TOUCHED = 0.4


class HybridTrainer:
    builder: ExampleBuilder
    network: RankerNetwork
    room: TrainingSet  # all lists are written into it, so that none is held twice

    def __init__(self, model: Hybrid, log: EventLog, valid: HeldOut | None, run: Run) -> None:
        self.model, self.log, self.valid, self.run = model, log, valid, run
        self.options = options = model.options
        # Folds are cut from the whole log, so a purchase is visible until it is returned.
        sample = Sample.of(log.whole, options.sample_events, run.rng("sample"))
        self.sample, whole, feedback = sample.log, sample.log, log.feedback
        if not (telling := feedback.interest | feedback.negative).all():
            whole = whole.seen(telling[whole.history.behavior])
        self.validation = Validation.of(whole, run.horizon, run.rng("figures"))
        self.plan = plan_folds(self.validation, run.horizon, 2 * options.examples, run.rng("folds"))
        mostly_touched = self._touched_share() >= _MOSTLY_TOUCHED
        # More candidates cost time, and pay only where people buy what they have not touched.
        model.quota = Quota(25, 5) if mostly_touched else Quota(50, 50)
        if options.candidates:
            model.quota = Quota(options.candidates, options.candidates)
        self.sources = options.sources_for(self.sample.net, mostly_touched)
        for source in self.sources:
            source.device = run.device
        self.carts = CartTrainer(run.within("together"))
        self.audience = AudienceTrainer(run.within("audience"), run.horizon or 0, sample.even)

    def train(self) -> None:
        if (examples := self._training_set()) is None:
            self._use_a_simple_rule()
            return
        counting = [s for s in self.sources if not isinstance(s, NeuralRecommender)]
        counted = indexed(lambda: self.log, counting, self.log)
        self.run.seed_torch("weights")
        self.network = RankerNetwork.scaled_to(examples, self.options.width, self.run.device)
        apart = self.builder.stopping[examples.users.numpy()]
        curve = self._train_ranker(
            "ranker", self._objective(examples, ~apart), self._objective(examples, apart)
        )
        self._validate(examples)
        examples = self.room.filled(len(examples), self._latest_lists())
        if self.valid is None:  # the sources are not needed yet, and may still be counting
            curve += self._train_on_all(examples)
        self.model.assemble(self.log, self._on_all_events(counted()), None)
        if self.valid is not None:
            curve += self._train_on_all(examples)
        self.model.ranker = self._ranker(examples)
        self.model.curve = [epoch for source in self.sources for epoch in source.curve] + curve
        self._train_other_placements()

    def _draw_for_other_placements(self, model: Hybrid, later: EventLog) -> None:
        """From a fold that is cut by time, while its sources are at hand."""
        if self.options.placements and self.log.dated:
            self.carts.add(model, model.sources, later)
            self.audience.add(model, model.sources, later)

    def _train_other_placements(self) -> None:
        self.model.learned_carts = self.carts.train(self.model, self.model.sources, self.options)
        if (weights := self.audience.train()) is not None:
            self.model.use_audience(weights)

    def _training_set(self) -> TrainingSet | None:
        """From the folds before the validation. None if there are too few lists to learn from."""
        by_user, by_time, _ = self.plan
        if not by_user or sum(len(fold.held) for fold in by_user + by_time) < _FEWEST_LISTS:
            return None
        share = min(_STOPPING_SHARE, _STOPPING_USERS / len(by_user[0].held))
        stopping = self.run.rng("validation").random(len(self.sample.users)) < share
        self._train_neural_sources(stopping)
        self.builder = ExampleBuilder(
            self.model,
            self.sources,
            self.validation.cut.log,
            self.plan,
            stopping,
            self.run.rng("lists"),
            self._draw_for_other_placements,
        )
        if (first := next(parts := self.builder.from_folds(), None)) is None:
            return None
        self.room = first.with_room(self.builder.most_lists)
        examples = self.room.filled(0, chain([first], parts))
        return examples if (~stopping[examples.users.numpy()]).sum() >= _FEWEST_LISTS else None

    def _touched_share(self) -> float:
        """Of held-out purchases: those of an item on which the user had an event before."""
        if not self.plan.by_user:
            return 0
        fold = self.plan.by_user[0]
        history = self.validation.cut.log.history.select(fold.visible).take(fold.held.users)
        truth = fold.held.truth
        touched = Pairs.of(len(history), history.row, history.item).find(truth.row, truth.item) >= 0
        return float(touched.mean())

    def _use_a_simple_rule(self) -> None:
        """The best on what little can be held out; with nearly nothing, the first."""
        names = [*dict.fromkeys([*simple_rules(self.log), "itemknn"])]
        rules: list[Model[Any]] = [create(name) for name in names]
        best, visible, valid = rules[0], self.log, self.valid
        if valid is None and (folds := self.plan.by_user):
            visible = self.validation.cut.log.seen(folds[0].visible, folds[0].before).net
            valid = folds[0].held.listable(visible)
        if valid is not None and len(valid) >= FEWEST_USERS // 3:
            for rule in rules:
                rule.index(visible)
            best = max(rules, key=lambda rule: valid.measure(rule, "ndcg@10"))
        sources = [best, *(source for source in self.sources if source.needs_catalogue)]

        def standing_in(log: EventLog) -> Hybrid:
            for source in sources:
                source.index(log)
            self.model.assemble(log, sources, None)
            return self.model

        figures = {}
        if self.validation.parts:
            figures = self.validation.figures(standing_in(self.validation.cut.visible.net))
        standing_in(self.log).validation = {**figures, "stand_in": best.name}

    def _train_neural_sources(self, stopping: Mask) -> None:
        """Once, on the events that are visible in every fold in which they take part."""
        if not any(isinstance(source, NeuralRecommender) for source in self.sources):
            return
        folds = [fold for kind in self.plan for fold in kind if fold.neural]
        keep = np.logical_and.reduce([fold.visible for fold in folds])
        visible = self.validation.cut.log.select(keep).net
        if not visible.history.moments_after.any():  # no order is left for them to learn
            self.sources = [
                s for s in self.sources if not (s.needs_time and isinstance(s, NeuralRecommender))
            ]
        # The purchases that come next after those events.
        held = [fold for fold in self.plan.by_user if fold.neural][-1].held
        held = held.take(~stopping[held.users]).listable(visible)
        for source in self.sources:
            if isinstance(source, NeuralRecommender):
                valid = held if len(held) >= FEWEST_USERS else None
                source.train_from_scratch(visible, valid, self.run.within(source.name))

    def _validate(self, examples: TrainingSet) -> None:
        """Before any list is drawn from the purchases that give the figures."""
        if self.validation.parts:
            model = self.builder.model_of(self.plan.latest[0])
            model.ranker = self._ranker(examples)
            self.model.validation = self.validation.figures(model, model.sources)

    def _latest_lists(self) -> Iterator[TrainingSet]:
        for part in self.builder.from_latest():
            self.network.standardize(part.features)
            yield part

    def _train_on_all(self, examples: TrainingSet) -> list[Epoch]:
        """Briefly; or for as long as it helps on the caller's validation purchases."""
        stage, objective = "ranker on all lists", self._objective(examples)
        rate = self.options.learning_rate / 2
        if self.valid is None:
            return self._train_ranker(stage, objective, epochs=_LAST_EPOCHS, learning_rate=rate)
        valid = self.valid.sample(_STOPPING_USERS, self.run.rng("validation"))
        nobody = np.zeros(len(self.log.users), bool)
        lists = TrainingSet.join(self.builder.from_held_out(self.model, valid, nobody))
        self.network.standardize(lists.features)
        return self._train_ranker(
            stage, objective, self._objective(lists), patience=1, learning_rate=rate
        )

    def _on_all_events(self, counted: list[Model[Any]]) -> list[Model[Any]]:
        """All sources in order: those that have `counted` them, and the others fine-tuned."""
        done = {source.name: source for source in counted}
        for source in self.sources:
            if source.name not in done:
                source.fine_tune(self.sample.net, self.run.within(f"{source.name} on all events"))
                done[source.name] = source_for(source, self.log)
        return [done[source.name] for source in self.sources]

    def _ranker(self, examples: TrainingSet) -> Ranker:
        names = self.builder.feature_names
        return Ranker(names, shrunk(self.network.weights(), names, examples))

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
        options = self.options.model_copy(update=changes)
        return train_ranker(objective, validation, options, self.run.within(stage))
