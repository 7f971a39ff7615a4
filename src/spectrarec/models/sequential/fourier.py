"""The DFT of a short, fixed window as a matrix, which is faster than an FFT there.

Frequency is per event, not per hour or day.
"""

import torch
from torch import Tensor


def band_slots(window: int, bands: int) -> Tensor:
    """Bands by slots: the bin in each slot, or -1 where a shorter band has none."""
    bins = window // 2 + 1
    edges = torch.arange(bands + 1) * bins // bands
    slots = edges[:-1, None] + torch.arange(-(-bins // bands))
    return torch.where(slots < edges[1:, None], slots, -1)


def transforms(window: int, slots: Tensor) -> tuple[Tensor, Tensor]:
    """The orthonormal rfft into the slots, [*slots, window], and its inverse, [window, *slots].

    The signal is the real part of the inverse's product.
    """
    forward = torch.fft.rfft(torch.eye(window), dim=0, norm="ortho")[slots]
    forward[slots < 0] = 0
    # A bin stands for its mirror image too, unless it is its own.
    copies = 1 + (2 * slots % window != 0)
    return forward, forward.conj_physical().movedim(-1, 0).contiguous() * copies


def band_pass(window: int, bands: int, band: int) -> Tensor:
    """The matrix that keeps one band of a window and zeroes the others."""
    forward, inverse = transforms(window, band_slots(window, bands)[band])
    return (inverse @ forward).real.contiguous()


def along_time(matrix: Tensor, states: Tensor) -> Tensor:
    """`matrix @ states` for each window, without the transposed copies that matmul would make."""
    return torch.bmm(matrix.expand(len(states), -1, -1), states.to(matrix))
