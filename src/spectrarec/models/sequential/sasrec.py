"""SASRec (Kang and McAuley, 2018): causal self-attention."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from spectrarec.models.sequential.base import MixerRecommender
from spectrarec.models.sequential.encoder import linear
from spectrarec.models.sequential.options import ALL_POSITIONS_PER_PASS, SequenceOptions
from spectrarec.options import option


class SASRecOptions(SequenceOptions):
    DEFAULTS: ClassVar[dict[str, Any]] = SequenceOptions.DEFAULTS | ALL_POSITIONS_PER_PASS
    CAUSAL = True

    recency: float = option(
        2.0,
        "Extension: attention starts out falling with distance to about this power; 0 is off.",
        ge=0,
        tune=(0.0, 0.5, 1.0, 2.0),
    )


class SelfAttention(nn.Module):
    bias: Tensor

    def __init__(self, options: SASRecOptions, window: int) -> None:
        super().__init__()
        dim, self.heads = options.dim, options.heads
        self.project, self.output = linear(dim, 3 * dim), linear(dim, dim)
        distance = torch.arange(window)[:, None] - torch.arange(window)
        powers = options.recency * (2 * torch.arange(self.heads) + 1) / self.heads
        bias = -powers[None, :, None, None] * distance.clamp(min=0).log1p()
        self.register_buffer("bias", bias.masked_fill(distance < 0, -torch.inf), persistent=False)

    def forward(self, states: Tensor, last_only: bool) -> Tensor:
        parts = self.project(states).unflatten(2, (3, self.heads, -1))
        query, key, value = (part.transpose(1, 2) for part in parts.unbind(2))
        length = states.shape[1]
        asking = slice(length - 1 if last_only else 0, length)
        bias = self.bias[:, :, asking, :length]
        attended = functional.scaled_dot_product_attention(query[:, :, asking], key, value, bias)
        mixed: Tensor = self.output(attended.transpose(1, 2).flatten(2))
        return mixed


class SASRec(MixerRecommender[SASRecOptions]):
    """Self-attention over each user's events, aware of behaviours."""

    name = "sasrec"
    options_type = SASRecOptions

    def mixer(self, window: int) -> nn.Module:
        return SelfAttention(self.options, window)
