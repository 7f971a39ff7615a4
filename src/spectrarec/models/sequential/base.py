"""A sequence encoder as a recommender. It keeps nothing per user, so guests cost nothing extra."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from spectrarec.arrays import Floats, distinct, offsets_of
from spectrarec.data.events import EventLog
from spectrarec.errors import InputError
from spectrarec.models.contract import Change, State
from spectrarec.models.neural import NeuralRecommender, with_new_items
from spectrarec.models.sequential.encoder import NO_SCORE, Encoder, Layer, Shape
from spectrarec.models.sequential.objective import SequenceObjective
from spectrarec.models.sequential.options import SequenceOptions
from spectrarec.models.sequential.windows import Windows
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.lists import ItemLists, ScoredLists, scores_of
from spectrarec.pipeline.selection import Scores
from spectrarec.training.loop import Objective

_WINDOWS = (15, 31, 47)  # each gives eight bands of equal size
_FEWEST_REPEATS = 0.01


class SequenceRecommender[Config: SequenceOptions](NeuralRecommender[Config, Encoder]):
    needs_time = shares_batches = True
    objective_type = SequenceObjective

    @abstractmethod
    def encoder(self, log: EventLog, shape: Shape) -> Encoder:
        """A new, untrained one."""

    def build(self, log: EventLog, shape: Shape | None = None) -> Encoder:
        if shape is None and not log.history.moments_after.any():
            raise InputError(
                f"The {self.name} model learns what follows what, but no user has events at two "
                "different times. If the rows are in order, use --row-order."
            )
        return self.encoder(log, shape or self._shape_for(log))

    def objective(self) -> Objective:
        return self.objective_type(self.network, self.log)

    def index(self, log: EventLog) -> None:
        super().index(log)
        self.refresh()

    def carry_over(self, change: Change) -> None:
        state = self.state()
        items = with_new_items(state["network.items"], change.log)
        self.restore(change.log, {**state, "network.items": items})

    def refresh(self) -> None:
        self.keep_items(self.network.items)

    def memory_per_row(self, k: int) -> int:
        return super().memory_per_row(k) + 2 * self.network.shape.window * self.options.dim

    @torch.no_grad()
    def read(self, context: Context) -> tuple[Tensor, Windows, Tensor | None]:
        """Each row's vector, its window, and the pointer's score for the item at each position."""
        network = self.network
        windows = Windows.newest(context.past, self.options, network.shape.window)
        inputs = network.embed(windows)
        states = network(windows, inputs)
        where = np.arange(len(context)), windows.last, np.full(len(context), self.log.target_index)
        vectors = network.queries(states, *where)
        vectors *= torch.as_tensor(windows.real.any(1, keepdims=True), device=self.device)
        if network.pointer is None:
            return vectors, windows, None
        pointed = network.pointer(windows, inputs, states, *where)
        same = torch.as_tensor(
            windows.item[:, :, None] == windows.item[:, None], device=self.device
        )
        best = pointed.amax(1, keepdim=True)
        totals = (same.to(pointed.dtype) @ (pointed - best).exp()[..., None]).squeeze(2)
        return vectors, windows, (totals.log() + best).clamp(min=NO_SCORE)

    def encode(self, context: Context) -> Tensor:
        return context.once(self.read)[0]

    @torch.no_grad()
    def score(self, context: Context) -> Scores:
        vectors, windows, pointed = self.read(context)
        scores = vectors @ self.item_columns
        if pointed is not None:
            items = torch.as_tensor(windows.item, dtype=torch.int64, device=self.device)
            scores.scatter_(1, items, torch.logaddexp(scores.gather(1, items), pointed))
        return scores.cpu().numpy()

    @property
    def feature_names(self) -> Sequence[str]:
        pointer = () if self.network.pointer is None else ("pointer_below_best",)
        return (*super().feature_names, *pointer)

    def features(self, context: Context, candidates: ItemLists, out: Floats) -> None:
        super().features(context, candidates, out)
        _, windows, pointed = context.once(self.read)
        if pointed is not None:
            gaps = (pointed - pointed.amax(1, keepdim=True)).clamp(min=-10).cpu().numpy()
            offsets = offsets_of(windows.real.sum(1))
            in_window = ScoredLists.of(offsets, windows.item[windows.real], gaps[windows.real])
            out[-1] = scores_of(candidates, in_window, context.marks)

    def state(self) -> State:
        shape = self.network.shape
        return {**super().state(), "shape": np.array([shape.window, shape.repeats])}

    def restore(self, log: EventLog, state: State) -> None:
        window, repeats = state["shape"].tolist()
        self.restore_network(self.build(log, Shape(window, bool(repeats))), state)
        self.index(log)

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


class MixerRecommender[Config: SequenceOptions](SequenceRecommender[Config]):
    """The models that share the plain encoder, and differ in how a layer mixes positions."""

    @abstractmethod
    def mixer(self, window: int) -> nn.Module:
        """A new mixer, for one layer."""

    def encoder(self, log: EventLog, shape: Shape) -> Encoder:
        options = self.options
        mixers = (
            self.mixer(shape.window) if options.mixing else None for _ in range(options.layers)
        )
        return Encoder(options, log, shape, (Layer(options, mixer) for mixer in mixers))
