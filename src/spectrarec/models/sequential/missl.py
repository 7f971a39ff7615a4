"""MISSL (ICDE 2024), a reconstruction: interests, and streams of items and behaviours."""

from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spectrarec.data.events import EventLog
from spectrarec.models.sequential.base import SequenceRecommender
from spectrarec.models.sequential.encoder import Encoder, Shape, linear
from spectrarec.models.sequential.examples import Batch
from spectrarec.models.sequential.interests import FeedForward, GroupedLinear, InterestBlock
from spectrarec.models.sequential.objective import SequenceObjective
from spectrarec.models.sequential.options import SequenceOptions
from spectrarec.models.sequential.windows import Windows, lookup
from spectrarec.options import option
from spectrarec.training.losses import info_nce

_BEHAVIOR_WEIGHT = 0.5


class MISSLOptions(SequenceOptions):
    DEFAULTS: ClassVar[dict[str, Any]] = SequenceOptions.DEFAULTS | {
        "window": 15,
        "dropout": 0.2,
        "batch_size": 128,
        "lookahead": 3,
        "auxiliary_weight": 1.0,
        "repeat": False,
    }
    SEARCH: ClassVar[dict[str, tuple[Any, ...]]] = {"dim": (16, 32, 64)}

    mixing: Literal[True] = option(True, "Its attention cannot be left out.")
    only_band: None = option(None, "It has no part in the pilot study.")
    interests: int = option(4, "Per behaviour, and shared.", ge=1, le=1_024, tune=(4, 16, 64))
    interest_weight: float = option(
        1e-4, "The interests' share of the item stream.", ge=0, le=1, tune=(1e-4, 1e-2, 0.1)
    )
    contrast: float = option(0.01, "Weight of each contrast.", ge=0, tune=(0.001, 0.01, 0.1))


class CrossLayer(nn.Module):
    """Causal attention over one stream, with queries from the other."""

    def __init__(self, options: MISSLOptions, behaviors: int, dropout: nn.Module) -> None:
        super().__init__()
        dim, self.heads = options.dim, options.heads
        self.query, self.key_value = (GroupedLinear(behaviors, dim, n * dim) for n in (1, 2))
        self.update = FeedForward(behaviors, dim, options.expansion * dim, dropout)

    def forward(self, own: Tensor, other: Tensor, behavior: Tensor, allowed: Tensor) -> Tensor:
        """Gives the last positions only, one for each row of `allowed`."""
        asking = slice(-allowed.shape[2], None)
        asked = self.query(other[:, asking], behavior[:, asking])
        parts = asked, *self.key_value(own, behavior).chunk(2, 2)
        query, key, value = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        attended = functional.scaled_dot_product_attention(query, key, value, allowed)
        attended = attended.transpose(1, 2).flatten(2)
        updated: Tensor = self.update(own[:, asking], attended, behavior[:, asking])
        return updated


class MISSLEncoder(Encoder):
    """Interests read the whole window, so it is not causal, although its attention is."""

    options: MISSLOptions

    def __init__(self, options: MISSLOptions, log: EventLog, shape: Shape) -> None:
        super().__init__(options, log, shape, [])
        dim, behaviors = options.dim, len(log.behaviors)
        wide = options.expansion * dim
        self.block = InterestBlock(behaviors, options.interests, dim, wide, self.dropout)
        self.of_items, self.of_behaviors = (
            nn.ModuleList(
                CrossLayer(options, behaviors, self.dropout) for _ in range(options.layers)
            )
            for _ in range(2)
        )
        self.item_head, self.behavior_head = (
            nn.Sequential(linear(dim, dim), nn.ReLU(), nn.LayerNorm(dim)) for _ in range(2)
        )

    def forward(self, windows: Windows, inputs: Tensor) -> Tensor:
        share, width, device = self.options.interest_weight, inputs.shape[1], inputs.device
        real, itself = torch.as_tensor(windows.real, device=device), torch.eye(width, device=device)
        allowed = ((real[:, None] | (itself > 0)).tril())[:, None]
        behavior = lookup(torch.eye(len(self.behaviors)).to(inputs), windows.behavior)
        assigned, positions = self.block(inputs, behavior, real), self.positions[-width:]
        items = (lookup(self.items, windows.item) + positions).lerp(assigned.events, share)
        behaviors = behavior @ self.behaviors + positions
        for first, second in zip(self.of_items, self.of_behaviors, strict=True):
            given = behavior, allowed[:, :, -1:] if first is self.of_items[-1] else allowed
            items, behaviors = first(items, behaviors, *given), second(behaviors, items, *given)
        # The last training batch's, at its newest events, for the other terms of the loss.
        self.newest = [each[:, -1] for each in (items, behaviors, *assigned) if self.training]
        states: Tensor = self.item_head(items[:, -1:])
        return states


class MISSLObjective(SequenceObjective):
    network: MISSLEncoder

    def penalty(self, batch: Batch, states: Tensor) -> Tensor:
        network = self.network
        items, behaviors, events, own, shared = network.newest
        logits = lookup(network.behavior_head(behaviors) @ network.behaviors.T, batch.window)
        loss = functional.cross_entropy(logits, self.on_device(batch.behavior.astype(np.int64)))
        pairs = (items, behaviors), (events, own), (own, shared)
        contrasts = sum(info_nce(*pair, temperature=1) for pair in pairs)
        return _BEHAVIOR_WEIGHT * loss + network.options.contrast * contrasts


class MISSL(SequenceRecommender[MISSLOptions]):
    """Interests by behaviour, and attention between items and behaviours. A reconstruction."""

    name = "missl"
    options_type = MISSLOptions
    objective_type = MISSLObjective

    def encoder(self, log: EventLog, shape: Shape) -> Encoder:
        return MISSLEncoder(self.options, log, shape)
