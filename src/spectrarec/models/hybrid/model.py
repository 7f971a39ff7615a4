"""The default model: sources find candidates and describe them, and a ranker orders them."""

from itertools import zip_longest
from typing import Any

import numpy as np

from spectrarec.arrays import Floats, part_of
from spectrarec.data.events import EventLog
from spectrarec.errors import InputError, ModelFolderError
from spectrarec.evaluation.heldout import HeldOut
from spectrarec.models.audience.model import Audience
from spectrarec.models.base import Recommender
from spectrarec.models.contract import Change, Model, State, first_reasons
from spectrarec.models.hybrid.fusion import fused
from spectrarec.models.hybrid.options import HybridOptions
from spectrarec.models.registry import create
from spectrarec.models.saved_vectors import SavedVectors
from spectrarec.models.together.model import Together
from spectrarec.models.vectors import VectorRecommender
from spectrarec.pipeline.candidates import OWN_EVENTS, Quota, retrieve
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.features import compute_features, feature_names
from spectrarec.pipeline.lists import ItemLists, ScoredLists
from spectrarec.pipeline.ranker import Ranker, Weights
from spectrarec.pipeline.selection import Scores
from spectrarec.storage.saved import SavedModel
from spectrarec.training.run import Run

_RANKER, _TOGETHER, _AUDIENCE = "ranker.", "together.", "audience."


class Hybrid(Recommender[HybridOptions]):
    """A ranker, learned from the log, over candidates and features from the other models."""

    name = "hybrid"
    options_type = HybridOptions

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name in self.options.source_options:  # a bad option is refused now, not in `fit`
            self.options.source(name)
        self.sources: list[Model[Any]] = []
        self.quota = Quota(0, 0)
        self.ranker: Ranker | None = None  # None with too few purchases; a rule then stands in
        # None where there was too little to learn from, or no times to cut the log by.
        self.learned_carts: Together | None = None
        self.learned_audience: Audience | None = None

    @property
    def trains_with_torch(self) -> bool:
        return True

    def train(self, log: EventLog, valid: HeldOut | None, run: Run) -> None:
        from spectrarec.models.hybrid.trainer import HybridTrainer  # it imports torch

        self.learned_carts = self.learned_audience = None
        HybridTrainer(self, log, valid, run).train()

    def index(self, log: EventLog) -> None:
        self.carry_over(Change(log, np.arange(len(self.log.users)), recount=True))

    def carry_over(self, change: Change) -> None:
        self._log, carts = change.log, self.learned_carts
        for source in self.sources:
            source.carry_over(change)
        if carts is not None:
            carts.same_order.carry_over(change)
            self.learned_carts = Together(
                self, carts.same_order, self.sources, carts.ranker, carts.penalties
            )
        if self.learned_audience is not None:
            self.use_audience(self.learned_audience.weights)

    def assemble(self, log: EventLog, sources: list[Model[Any]], ranker: Ranker | None) -> None:
        """Answer with sources that have indexed `log` already."""
        self._log, self.sources, self.ranker = log, sources, ranker

    def use_audience(self, weights: State) -> None:
        assert self.horizon is not None
        self.learned_audience = Audience(self.log, self.horizon, self.sources, weights)

    @property
    def cart_model(self) -> Together:
        return self.learned_carts or super().cart_model

    @property
    def audience_model(self) -> Audience:
        return self.learned_audience or super().audience_model

    @property
    def answers_with_torch(self) -> bool:
        return any(source.answers_with_torch for source in self.sources)

    def memory_per_row(self, k: int) -> int:
        own = min(len(self.log) // len(self.log.users) + 1, OWN_EVENTS)
        return 64 * (own + len(self.sources) * max(self.quota.most, k))

    def score(self, context: Context) -> Scores:
        if self.ranker is None:
            return fused(self.sources, context)
        return self.ranker.score(*self.ranker_input(context))

    def ranker_input(self, context: Context) -> tuple[ItemLists, Floats]:
        """The candidates, and their [features, candidates]: in training and in answering."""
        candidates = retrieve(self.sources, context, self.quota)
        return candidates, compute_features(self.sources, context, candidates)

    def reasons(self, context: Context, lists: ItemLists) -> list[str | None]:
        """Shared buyers are the most telling."""
        sources = sorted(self.sources, key=lambda source: source.name != "cobought")
        return first_reasons(sources, context, lists)

    @property
    def neighbors(self) -> ScoredLists:
        own = next((source for source in self.sources if source.name == "itemknn"), None)
        return super().neighbors if own is None else own.neighbors

    def vectors(self) -> tuple[Floats, Floats]:
        source = self._vector_source()
        if source is None:
            cause = (
                "its sources have none" if self.ranker else "it had too few purchases to learn from"
            )
            raise InputError(f"This model has no vectors, because {cause}. Train spectramb or svd.")
        return source.vectors()

    def _vector_source(self) -> Model[Any] | None:
        """A graph model, unless it left users out, and with them some items' only links."""

        def preference(source: Model[Any]) -> int:
            if not isinstance(source, SavedVectors):
                return 1
            return 2 if len(source.members) == len(self.log.users) else 0

        sources = [source for source in self.sources if isinstance(source, VectorRecommender)]
        return max(sources, key=preference, default=None)

    def state(self) -> State:
        parts = {f"{source.name}.": source.state() for source in self.sources}
        parts[_RANKER] = self.ranker.weights._asdict() if self.ranker else {}
        parts[_TOGETHER] = self.learned_carts.state() if self.learned_carts else {}
        parts[_AUDIENCE] = self.learned_audience.weights if self.learned_audience else {}
        return {prefix + name: a for prefix, state in parts.items() for name, a in state.items()}

    def to_saved(self) -> SavedModel:
        """With each source's options in full, so that new defaults break no saved model."""
        saved = super().to_saved()
        sources = {
            source.name: None
            if isinstance(source, SavedVectors)
            else source.options.model_dump(mode="json")
            for source in self.sources
        }
        features = self.ranker.feature_names if self.ranker else ()
        manifest = {**saved.manifest, "sources": sources, "quota": self.quota, "features": features}
        if self.learned_carts is not None:
            manifest["together_features"] = feature_names(self.learned_carts.sources)
        if self.learned_audience is not None:
            manifest["audience_features"] = self.learned_audience.feature_names
        return SavedModel(manifest, saved.log, saved.state)

    def _restore_saved(self, saved: SavedModel, device: str) -> None:
        self.sources = [
            SavedVectors(name) if options is None else create(name, **options)
            for name, options in saved.manifest["sources"].items()
        ]
        self.quota = Quota(*saved.manifest["quota"])
        super()._restore_saved(saved, device)
        if names := tuple(saved.manifest["features"]):
            _require_same_features(names, feature_names(self.sources))
            self.ranker = Ranker(names, Weights(**part_of(saved.state, _RANKER)))
        if names := tuple(saved.manifest.get("together_features", ())):
            state = part_of(saved.state, _TOGETHER)
            self.learned_carts = Together.restored(self, self.sources, names, state)
            _require_same_features(names, feature_names(self.cart_model.sources))
        if names := tuple(saved.manifest.get("audience_features", ())):
            self.use_audience(part_of(saved.state, _AUDIENCE))
            _require_same_features(names, self.audience_model.feature_names)

    def restore(self, log: EventLog, state: State) -> None:
        self._log = log
        for source in self.sources:
            source.device = self.device
            source.restore(log, part_of(state, f"{source.name}."))


def _require_same_features(saved: tuple[str, ...], computed: tuple[str, ...]) -> None:
    for number, (theirs, ours) in enumerate(zip_longest(saved, computed), 1):
        if theirs != ours:
            raise ModelFolderError(
                f"The saved ranker's feature {number} is {theirs!r}, but this spectrarec computes "
                f"{ours!r} there. Use the version that saved the model, or train it again."
            )
