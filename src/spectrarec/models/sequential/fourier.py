"""The DFT of a short, fixed window as real matrices, which is faster than an FFT there.

Frequency is per event, not per hour or day. Real and imaginary parts are interleaved by bin.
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
    """The orthonormal rfft into the slots, [slots x 2, window], and its inverse."""
    bins = window // 2 + 1
    forward = torch.view_as_real(torch.fft.rfft(torch.eye(window), dim=0, norm="ortho")).mT
    units = torch.view_as_complex(torch.eye(2 * bins).view(2 * bins, bins, 2))
    inverse = torch.fft.irfft(units, window, norm="ortho").view(bins, 2, window)
    slots = slots.flatten()
    filled = (slots >= 0)[:, None, None]
    return (forward[slots] * filled).flatten(0, 1), (inverse[slots] * filled).flatten(
        0, 1
    ).T.contiguous()


def band_pass(window: int, bands: int, band: int) -> Tensor:
    """The matrix that keeps one band of a window and zeroes the others."""
    forward, inverse = transforms(window, band_slots(window, bands)[band])
    return inverse @ forward


def complex_product(spectrum: Tensor, real: Tensor, imaginary: Tensor) -> Tensor:
    """Multiply by a complex gain. The spectrum's second-to-last axis holds its two parts."""
    return torch.addcmul(spectrum * real, spectrum.flip(-2), torch.cat([-imaginary, imaginary], -2))


def as_real_matrix(real: Tensor, imaginary: Tensor) -> Tensor:
    """A complex matrix as the real one that multiplies rows of [real parts, imaginary parts]."""
    return torch.cat([torch.cat([real, imaginary], 1), torch.cat([-imaginary, real], 1)])


def along_time(matrix: Tensor, states: Tensor) -> Tensor:
    """`matrix @ states` for each window, without the transposed copies that matmul would make."""
    return torch.bmm(matrix.expand(len(states), -1, -1), states)
