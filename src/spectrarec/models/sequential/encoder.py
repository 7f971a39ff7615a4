"""The one sequence encoder. The models differ in the mixer that it is given."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spectrarec.arrays import Ints
from spectrarec.data.events import EventLog
from spectrarec.models.sequential.fourier import band_pass
from spectrarec.models.sequential.options import SequenceOptions
from spectrarec.models.sequential.windows import AGE_BUCKETS, Windows, lookup

NO_SCORE = -1e4


@dataclass(frozen=True)
class Shape:
    """What the encoder takes from the log that it was first built for."""

    window: int
    repeats: bool


def small(*shape: int) -> nn.Parameter:
    return nn.Parameter(0.02 * torch.randn(shape))


def linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.normal_(layer.weight, std=0.02)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def places(states: Tensor, window: Ints, position: Ints) -> Ints:
    """Rows of the flattened states. An encoder that is not causal has kept one per window."""
    width = states.shape[1]
    return window * width + np.minimum(position, width - 1)


class Dropout(nn.Module):
    """Spends a random byte per value; torch's own is ten times slower on a CPU."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.dropped = round(256 * rate)

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.dropped):
            return values
        words = torch.empty(-(-values.numel() // 8), dtype=torch.int64, device=values.device)
        noise = words.random_(-(2**63), None).view(torch.uint8)[: values.numel()]
        keep = noise.view(values.shape).to(values.dtype).ge_(self.dropped)
        return values * keep.mul_(256 / (256 - self.dropped))


class Layer(nn.Module):
    """A mixer is called as `mixer(states, last_only)`, and gives the last position or all."""

    def __init__(self, options: SequenceOptions, mixer: nn.Module | None) -> None:
        super().__init__()
        dim, wide = options.dim, options.dim * options.expansion
        self.mixer, self.dropout = mixer, Dropout(options.dropout)
        self.mixed_norm, self.output_norm = nn.LayerNorm(dim), nn.LayerNorm(dim)
        self.widen, self.narrow = linear(dim, wide), linear(wide, dim)

    def forward(self, states: Tensor, last_only: bool) -> Tensor:
        kept = states[:, -1:] if last_only else states
        if self.mixer is not None:
            kept = kept + self.dropout(self.mixer(states, last_only))
        kept = self.mixed_norm(kept)
        change = self.narrow(functional.gelu(self.widen(kept)))
        output: Tensor = self.output_norm(kept + self.dropout(change))
        return output


class Encoder(nn.Module):
    only_band: Tensor | None

    def __init__(
        self, options: SequenceOptions, log: EventLog, shape: Shape, layers: Iterable[Layer]
    ) -> None:
        super().__init__()
        self.options, self.shape = options, shape
        dim, behaviors = options.dim, len(log.behaviors)
        self.items = small(len(log.items), dim)
        self.behaviors, self.positions = small(behaviors, dim), small(shape.window, dim)
        self.wanted = nn.Parameter(torch.zeros(behaviors, dim))
        self.norm, self.dropout = nn.LayerNorm(dim), Dropout(options.dropout)
        self.layers = nn.ModuleList(layers)
        band = options.only_band
        band_filter = None if band is None else band_pass(shape.window, options.bands, band)
        self.register_buffer("only_band", band_filter, persistent=False)
        self.pointer = Pointer(dim, behaviors, shape.window) if shape.repeats else None

    def embed(self, windows: Windows) -> Tensor:
        width = windows.item.shape[1]
        positions = self.positions[:width] if self.options.causal else self.positions[-width:]
        summed = lookup(self.items, windows.item) + positions
        if len(self.behaviors) > 1:
            summed = summed + lookup(self.behaviors, windows.behavior)
        inputs: Tensor = self.dropout(self.norm(summed))
        return inputs

    def forward(self, windows: Windows, inputs: Tensor) -> Tensor:
        """Windows by positions by `dim`. A non-causal encoder gives the last position only."""
        states, causal = inputs, self.options.causal
        real = torch.as_tensor(windows.real[..., None], dtype=inputs.dtype, device=inputs.device)
        if self.only_band is not None:
            states = self.only_band @ (states * real)
        for number, layer in enumerate(self.layers, 1):
            # Padding must be zero at each transform. A causal encoder never reads it.
            last_only = not causal and number == len(self.layers)
            states = layer(states if causal else states * real, last_only)
        return states

    def read(self, states: Tensor, window: Ints, position: Ints) -> Tensor:
        """The states at some positions of some windows."""
        return lookup(states.flatten(0, 1), places(states, window, position))

    def queries(self, states: Tensor, window: Ints, position: Ints, wanted: Ints) -> Tensor:
        """Vectors whose dot product with an item's scores it as the next `wanted` event."""
        chosen = self.read(states, window, position)
        return chosen + lookup(self.wanted, wanted) if self.options.auxiliary_weight else chosen


class Pointer(nn.Module):
    """Scores each event in a window as the one whose item comes again. Not in the paper.

    An item's probability is that of its vector plus those of its events.
    """

    def __init__(self, dim: int, behaviors: int, window: int) -> None:
        super().__init__()
        self.behaviors = behaviors
        self.ask = linear(dim, dim, bias=False)
        self.by_age = nn.Parameter(torch.zeros(2 * behaviors * AGE_BUCKETS))
        self.by_distance = nn.Parameter(torch.zeros(2 * window))

    def forward(
        self,
        windows: Windows,
        inputs: Tensor,
        states: Tensor,
        window: Ints,
        position: Ints,
        wanted: Ints,
    ) -> Tensor:
        """A row per query, and a column per position in its window."""
        shows, distance, age = windows.seen_from(window, position)
        for_target = (wanted == self.behaviors - 1)[:, None]
        kind = (windows.behavior[window] * AGE_BUCKETS + age) * 2 + for_target
        habit = lookup(self.by_age, kind) + lookup(self.by_distance, distance * 2 + for_target)
        match = (self.ask(states) @ inputs.mT).flatten(0, 1) / inputs.shape[2]
        match = lookup(match, places(states, window, position))
        # Adam moves a weight by its learning rate per step, too slowly for logits without this.
        logits: Tensor = match + 10 * habit + 4
        return logits.masked_fill(torch.as_tensor(~shows, device=logits.device), NO_SCORE)
