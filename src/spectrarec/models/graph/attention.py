"""SpectraMB's global-context attention (equations 7 and 8), in both of its published forms."""

from typing import Literal

import torch
from torch import Tensor, nn

from spectrarec.models.graph.network import xavier

type AttentionKind = Literal["behaviors", "features", "none"]


class ContextAttention(nn.Module):
    """Weights as [behaviours, nodes, dim], from the clean behaviour and global views."""

    def __init__(self, kind: AttentionKind, behaviors: int, dim: int) -> None:
        super().__init__()
        self.kind = kind
        if kind != "none":
            self.first, self.second = xavier(behaviors, dim), xavier(behaviors, dim)
            self.bias = nn.Parameter(torch.zeros(behaviors, 1, dim))

    def forward(self, behaviors: Tensor, context: Tensor) -> Tensor:
        if self.kind == "none":
            return torch.ones_like(behaviors)
        # Both forms use tanh(x) = 2 sigmoid(2x) - 1, which a CPU computes three times as fast.
        doubled = torch.baddbmm(2 * self.bias, context.expand_as(behaviors), 2 * self.first)
        if self.kind == "behaviors":
            # The constant -1 cancels in the softmax.
            return (2 * doubled.baddbmm(behaviors, 2 * self.second).sigmoid_()).softmax(0)
        constant = -self.second.sum(1, keepdim=True)
        return torch.baddbmm(constant, doubled.sigmoid_(), 2 * self.second).softmax(2)
