"""The processes that train one model together. A group of one exchanges nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class ProcessGroup:
    """Every member runs the same code, and takes its share of each batch."""

    rank: int = 0
    size: int = 1

    def mean(self, value: float, count: int = 1) -> float:
        """The mean over all members' items, given this member's mean over its own `count`."""
        if self.size == 1:
            return value
        import torch

        totals = torch.tensor([value * count if count else 0, count], dtype=torch.float64)
        torch.distributed.all_reduce(totals)
        return float(totals[0] / totals[1])

    def sum_gradients(self, weights: "Sequence[Tensor]") -> None:
        if self.size == 1:
            return
        import torch

        parts = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
        flat = torch.cat([part.flatten() for part in parts])
        torch.distributed.all_reduce(flat)
        for weight, part in zip(weights, flat.split([w.numel() for w in weights]), strict=True):
            weight.grad = part.view_as(weight)
