"""The default model: sources propose and score candidates, and a small ranker orders them."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from torch import Tensor

from spectrarec.arrays import Ints
from spectrarec.data.events import EventLog
from spectrarec.errors import InputError
from spectrarec.evaluation.heldout import HeldOut
from spectrarec.models.base import Recommender
from spectrarec.models.graph.base import GraphRecommender
from spectrarec.models.hybrid.candidates import cells_for, gather
from spectrarec.models.hybrid.options import HybridOptions
from spectrarec.models.hybrid.ranker import Ranker
from spectrarec.models.hybrid.teacher import CHECKING_USERS, Teacher
from spectrarec.models.neural import part_of
from spectrarec.models.registry import create
from spectrarec.models.vectors import VectorRecommender
from spectrarec.models.verdict import beside_simple_rules
from spectrarec.ranking.pairs import Pairs, Shortlist
from spectrarec.ranking.query import Query
from spectrarec.ranking.topk import Scores
from spectrarec.training.run import Run


class Hybrid(Recommender[HybridOptions]):
    """Ranks by direct evidence and by the other models, with weights learned from the log."""

    name = "hybrid"
    options_type = HybridOptions
    sources: list[Recommender[Any]]
    ranker: Ranker | None  # None with too few purchases; the one source then stands in

    def cells(self, query: Query) -> Ints:
        return cells_for(query, self.options.candidates)

    def score(self, query: Query) -> Scores:
        if self.ranker is None:
            return self.sources[0].score(query)
        pairs, tables = gather(self.sources, query, self.options.candidates)
        chances = self.ranker(np.concatenate(tables).T, pairs.row, pairs.rows)
        return Shortlist(pairs.row, pairs.item, chances.cpu().numpy())

    def observe(self, log: EventLog) -> None:
        super().observe(log)
        for source in self.sources:
            source.observe(log)

    def learn(self, log: EventLog, valid: HeldOut | None, run: Run) -> None:
        self.sources = self.sources_for(log)
        teacher = Teacher(self.sources, self.options, log, run)
        self.ranker = teacher.new_ranker(valid)
        if self.ranker is None:
            self.sources = [teacher.best_simple_source(valid)]
            self.validation = {"stand_in": self.sources[0].name}
        elif valid is None:
            self.curve = teacher.train_apart(self.ranker)
            self.observe(teacher.first_visible)
            self.validation = beside_simple_rules(self, teacher.checked_purchases())
            self.curve += teacher.train_on_all(self.ranker)
        self._log = log
        for source in self.sources:
            source.absorb(log, run.within(source.name))
        if self.ranker is not None and valid is not None:
            valid = valid.sample(CHECKING_USERS, run.rng("validation"))
            self.curve = teacher.train_against(self.ranker, valid)
            self.validation = beside_simple_rules(self, valid)
        self.curve = [epoch for source in self.sources for epoch in source.curve] + self.curve

    def sources_for(self, log: EventLog) -> list[Recommender[Any]]:
        ordered = log.timed and log.history.moments_after.any()
        sources = [self.options.source(name) for name in self.options.sources]
        for source in sources:
            source.device = self.device
        sources = [source for source in sources if ordered or not source.needs_time]
        if not sources:
            raise InputError("Each of the sources needs timestamps, and this log has none.")
        return sources

    def pack(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        """With each source's options in full, so that new defaults break no saved model."""
        manifest, parts = super().pack()
        sources = {source.name: source.options.model_dump(mode="json") for source in self.sources}
        return manifest | {"sources": sources}, parts

    def unpack(self, manifest: Mapping[str, Any], parts: Mapping[str, bytes], device: str) -> Self:
        self.sources = [create(name, **options) for name, options in manifest["sources"].items()]
        return super().unpack(manifest, parts, device)

    def state(self) -> dict[str, Tensor]:
        parts = {source.name: source.state() for source in self.sources}
        parts["ranker"] = {} if self.ranker is None else self.ranker.state_dict()
        return {f"{part}.{name}": t for part, state in parts.items() for name, t in state.items()}

    def restore(self, log: EventLog, state: Mapping[str, Tensor]) -> None:
        self._log, self.ranker = log, None
        if weights := part_of(state, "ranker."):
            self.ranker = Ranker(len(weights["center"]), self.options.width)
            self.ranker.load_state_dict(weights)
            self.ranker.to(self.device)
        for source in self.sources:
            source.device = self.device
            source.restore(log, part_of(state, f"{source.name}."))

    def vectors(self) -> tuple[Tensor, Tensor]:
        source = self._embedding_source()
        if source is None:
            cause = (
                "its sources have none" if self.ranker else "it had too few purchases to learn from"
            )
            raise InputError(f"This model has no vectors, because {cause}. Train spectramb or svd.")
        return source.vectors()

    def similarity(self, items: Ints) -> Scores:
        source = self._embedding_source()
        return super().similarity(items) if source is None else source.similarity(items)

    def reasons(self, query: Query, pairs: Pairs) -> list[str | None]:
        """The first source with something to say, the most telling first."""
        sources = sorted(self.sources, key=lambda source: source.name != "cobought")
        said = zip(*(source.reasons(query, pairs) for source in sources), strict=True)
        return [next(filter(None, reasons), None) for reasons in said]

    def _embedding_source(self) -> Recommender[Any] | None:
        """A graph model, unless it left users out, and with them some items' only links."""

        def preference(source: Recommender[Any]) -> int:
            if not isinstance(source, GraphRecommender):
                return 1
            return 2 if len(source.members) == len(self.log.users) else 0

        sources = [source for source in self.sources if isinstance(source, VectorRecommender)]
        return max(sources, key=preference, default=None)
