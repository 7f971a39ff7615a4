"""A sequence encoder as a recommender. It keeps nothing per user, so guests cost nothing extra."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from spectrarec.arrays import Floats, Ints, distinct
from spectrarec.data.events import EventLog
from spectrarec.errors import InputError
from spectrarec.models.contract import Opinion
from spectrarec.models.neural import NeuralRecommender
from spectrarec.models.sequential.encoder import NO_SCORE, Encoder, Shape
from spectrarec.models.sequential.objective import SequenceObjective
from spectrarec.models.sequential.options import SequenceOptions
from spectrarec.models.sequential.windows import Windows
from spectrarec.models.vectors import ItemTable, VectorOpinion, below_best
from spectrarec.ranking.pairs import Pairs
from spectrarec.ranking.query import Query
from spectrarec.ranking.topk import Scores
from spectrarec.training.loop import Objective

Config = TypeVar("Config", bound=SequenceOptions)

_WINDOWS = (15, 31, 47)  # each gives eight bands of equal size
_FEWEST_REPEATS = 0.01


class SequenceRecommender(NeuralRecommender[Config, Encoder]):
    needs_time = True
    objective_type = SequenceObjective

    @abstractmethod
    def mixer(self, window: int) -> nn.Module:
        """A new mixer, for one layer."""

    def build(self, log: EventLog, shape: Shape | None = None) -> Encoder:
        if shape is None and not log.history.moments_after.any():
            raise InputError(
                f"The {self.name} model learns what follows what, but no user has events at two "
                "different times. If the rows are in order, use --row-order."
            )
        fitted = shape or self._shape_for(log)
        return Encoder(self.options, log, fitted, lambda: self.mixer(fitted.window))

    def objective(self) -> Objective:
        return self.objective_type(self.network, self.log)

    def observe(self, log: EventLog) -> None:
        super().observe(log)
        self.refresh()

    def refresh(self) -> None:
        self.items = ItemTable(self.network.items, self.log.best_sellers)

    def cells(self, query: Query) -> Ints:
        return super().cells(query) + 2 * self.network.shape.window * self.options.dim

    def read(self, query: Query) -> tuple[Tensor, Windows, Tensor | None]:
        """Each row's vector, its window, and the pointer's score for the item at each position."""
        network = self.network
        windows = Windows.newest(query.past, network.shape.window, self.options.causal)
        inputs = network.embed(windows)
        states = network(windows, inputs)
        place = np.arange(len(query)), windows.last, np.full(len(query), self.log.target_index)
        vectors = network.queries(states, *place)
        vectors *= torch.as_tensor(windows.real.any(1, keepdims=True), device=self.device)
        if network.pointer is None:
            return vectors, windows, None
        pointed = network.pointer(windows, inputs, states, *place)
        same = torch.as_tensor(
            windows.item[:, :, None] == windows.item[:, None], device=self.device
        )
        best = pointed.amax(1, keepdim=True)
        totals = (same.to(pointed.dtype) @ (pointed - best).exp()[..., None]).squeeze(2)
        return vectors, windows, (totals.log() + best).clamp(min=NO_SCORE)

    def user_vectors(self, query: Query) -> Tensor:
        return self.read(query)[0]

    def score(self, query: Query) -> Scores:
        vectors, windows, pointed = self.read(query)
        scores = vectors @ self.items.columns
        if pointed is not None:
            items = torch.as_tensor(windows.item, dtype=torch.int64, device=self.device)
            scores.scatter_(1, items, torch.logaddexp(scores.gather(1, items), pointed))
        return scores

    def consult(self, query: Query) -> Opinion:
        return SequenceOpinion(self, query)

    def state(self) -> dict[str, Tensor]:
        shape = self.network.shape
        return super().state() | {"shape": torch.tensor([shape.window, shape.repeats])}

    def restore(self, log: EventLog, state: Mapping[str, Tensor]) -> None:
        window, repeats = state["shape"].tolist()
        self.restore_network(self.build(log, Shape(window, bool(repeats))), state)
        self.observe(log)

    def _shape_for(self, log: EventLog) -> Shape:
        options, lengths = self.options, log.history.lengths
        usual = np.quantile(lengths[lengths > 1], 0.9)
        window = next((size for size in _WINDOWS if size >= usual), _WINDOWS[-1])
        if options.uses_bands:
            window = max(window, 2 * options.bands - 1)
        repeats = 1 - len(distinct(log.pair_keys())) / len(log) >= _FEWEST_REPEATS
        return Shape(
            options.window or window, options.repeat and options.loss == "softmax" and repeats
        )


class SequenceOpinion(VectorOpinion):
    def __init__(self, model: SequenceRecommender[Config], query: Query) -> None:
        vectors, self.windows, self.pointed = model.read(query)
        super().__init__(model, query, vectors[:, None])

    def evidence(self, pairs: Pairs) -> list[Floats]:
        columns = super().evidence(pairs)
        if self.pointed is None:
            return columns
        row, position = np.nonzero(self.windows.real)
        pointed = np.full(len(pairs) + 1, NO_SCORE, np.float32)
        found = pairs.find(row, self.windows.item[row, position])
        pointed[found] = self.pointed.cpu().numpy()[row, position]
        return [
            *columns,
            np.maximum(below_best(pairs, pointed[:-1]), -10) * (pointed[:-1] > NO_SCORE),
        ]
