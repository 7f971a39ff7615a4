"""SpectraMB's feature-level spectral filter (equations 4 to 6), and what can stand in for it."""

from typing import Literal

import torch
from torch import Tensor, nn

from spectrarec.models.graph.network import xavier

type FilterKind = Literal["complex", "real", "none", "low-pass", "high-pass", "gate", "mlp"]


class ViewFilter(nn.Module):
    """Maps raw vectors to clean ones, as [views, nodes, dim], with a filter per view."""

    decays = True  # read by the optimizer

    def __init__(self, kind: FilterKind, views: int, dim: int, random_start: bool) -> None:
        super().__init__()
        self.kind, self.dim = kind, dim
        bins = dim // 2 + 1
        if kind in ("complex", "real", "gate"):
            # The last axis holds the real part and, for a complex filter, the imaginary one.
            weight = torch.randn(views, dim if kind == "gate" else bins, 1 + (kind == "complex"))
            if not random_start:
                weight.zero_()[..., 0] = 1
            self.weight = nn.Parameter(weight)
        elif kind == "mlp":
            self.first, self.second = xavier(views, dim), xavier(views, dim)
        elif kind != "none":
            low = torch.arange(bins) < bins // 2
            mask = low if kind == "low-pass" else ~low
            self.register_buffer("weight", mask.float().expand(views, bins)[..., None].clone())

    def forward(self, raw: Tensor) -> Tensor:
        if self.kind == "none":
            return raw
        if self.kind == "gate":
            return raw * self.weight.mT
        if self.kind == "mlp":
            return (raw @ self.first).relu() @ self.second
        return raw @ self.matrices()

    def matrices(self) -> Tensor:
        """The filter is linear, so filtering the identity gives it as a circulant matrix.

        One matrix product then stands for two FFTs of every node.
        """
        weight = self.weight
        response = torch.view_as_complex(weight) if self.kind == "complex" else weight[..., 0]
        identity = torch.eye(self.dim, dtype=weight.dtype, device=weight.device)
        matrices: Tensor = torch.fft.irfft(torch.fft.rfft(identity) * response[:, None], self.dim)
        return matrices
