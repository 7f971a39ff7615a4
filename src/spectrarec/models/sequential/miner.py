"""PDB4Rec's Efficient Spectrum Miner, and its compactness term.

A spectrum is a complex tensor [windows, bands, slots in a band, dim].
"""

from collections.abc import Iterable
from typing import Any, Literal, cast

import torch
from torch import Tensor, nn

_COARSE = 0.1  # from this epsilon on, single precision tells the smallest eigenvalues apart


class BlockWeights(nn.Module):
    """Of a complex, block-diagonal map of the features, which all bins share."""

    def __init__(self, dim: int, blocks: int) -> None:
        super().__init__()
        size = dim // blocks
        self.weight = nn.Parameter(torch.randn(2, blocks, size, size) / (2 * size) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(2 * dim))

    def as_real(self) -> tuple[Tensor, Tensor]:
        """The blocks as real matrices on alternating real and imaginary parts, and the bias."""
        real, imaginary = self.weight
        rows = torch.stack([real, imaginary], 3), torch.stack([-imaginary, real], 3)
        return torch.stack(rows, 2).flatten(3).flatten(1, 2), torch.complex(*self.bias.chunk(2))


class SpectrumMiner(nn.Module):
    """Mixes the bins inside a band, and then the features of a bin."""

    def __init__(
        self, dim: int, slots: int, blocks: int, mixing: Literal["both", "channel", "bins"]
    ) -> None:
        super().__init__()
        self.bins = None
        self.channels = None
        if mixing != "channel":
            self.bins = nn.Parameter(torch.stack([torch.eye(slots), torch.zeros(slots, slots)]))
        if mixing != "bins":
            # Saved models know the layers by their places around the ReLU.
            self.channels = nn.ModuleDict({name: BlockWeights(dim, blocks) for name in ("0", "2")})

    def fold_into(self, dft: Tensor) -> Tensor:
        """Mixing bins is linear, so it is applied to the DFT [bands, slots, positions] itself."""
        return dft if self.bins is None else torch.complex(*self.bins) @ dft

    def forward(
        self, spectrum: Tensor, filled: Tensor, share: float = 1, gain: Tensor | None = None
    ) -> Tensor:
        """`share` times the mined spectrum, plus `gain` times the given one.

        `filled` is [bands, slots, 1]. Nothing is mined where it is 0.
        """
        gain = filled.new_zeros(()) if gain is None else gain
        if self.channels is None:
            return spectrum * (share * filled + gain)
        layers = cast(Iterable[BlockWeights], self.channels.values())
        (first, first_bias), (second, second_bias) = map(BlockWeights.as_real, layers)
        first_bias = torch.where(filled > 0, first_bias, complex(-torch.inf, -torch.inf))
        gain = gain.to(spectrum).expand(spectrum.shape[1:])
        mined: Tensor = _GainAndBlocks.apply(
            spectrum, gain, first, first_bias, share * second, share * filled * second_bias
        )
        return mined


class _GainAndBlocks(torch.autograd.Function):
    """gain x + relu(x W1 + b1) W2 + b2, in place: most of its time is in passing over x."""

    @staticmethod
    def forward(ctx: Any, spectrum: Tensor, gain: Tensor, *weights: Tensor) -> Tensor:
        first, first_bias, second, second_bias = weights
        hidden = _add_product(first_bias.expand_as(spectrum).clone(), spectrum, first)
        torch.view_as_real(hidden).relu_()
        output = _add_product(torch.addcmul(second_bias, spectrum, gain), hidden, second)
        ctx.save_for_backward(spectrum, gain, first, second, hidden)
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        spectrum, gain, first, second, hidden = ctx.saved_tensors
        given = gradients[0].resolve_conj().contiguous()
        spare = spectrum.conj_physical().mul_(given)
        to_gain = spare.sum(0)
        to_hidden = _add_product(spare.zero_(), given, second.mT)
        passed, active = torch.view_as_real(to_hidden), torch.view_as_real(hidden)
        torch.ops.aten.threshold_backward(passed, active, 0, grad_input=passed)
        to_first = _blocks(spectrum, first).mT @ _blocks(to_hidden, first), to_hidden.sum(0)
        to_second = _blocks(hidden, first).mT @ _blocks(given, first), given.sum(0)
        to_spectrum = _add_product(given * gain.conj(), to_hidden, first.mT)
        return to_spectrum, to_gain, *to_first, *to_second


def _add_product(total: Tensor, spectrum: Tensor, weights: Tensor) -> Tensor:
    _blocks(total, weights).baddbmm_(_blocks(spectrum, weights), weights)
    return total


def _blocks(spectrum: Tensor, weights: Tensor) -> Tensor:
    """A real view [blocks, rows, 2 x features in a block], which products read without a copy."""
    return torch.view_as_real(spectrum).view(-1, *weights.shape[:2]).transpose(0, 1)


def compactness(spectrum: Tensor, bins: int, epsilon: float, rescale: bool) -> Tensor:
    """The mean of logdet(I + dim / (bins epsilon^2) Z Z^H) / 2, over windows.

    Without `rescale`, the network could meet it by shrinking the whole spectrum.
    """
    tokens, dim = spectrum.flatten(1, 2), spectrum.shape[3]
    if not rescale or epsilon < _COARSE:
        tokens = tokens.to(torch.complex128)
    gram = tokens @ tokens.mH if tokens.shape[1] <= dim else tokens.mH @ tokens
    if rescale:
        gram = gram / (gram.diagonal(dim1=1, dim2=2).real.sum(1) / bins + 1e-12)[:, None, None]
    identity = torch.eye(gram.shape[1], device=gram.device)
    value: Tensor = torch.linalg.slogdet(identity + dim / (bins * epsilon**2) * gram).logabsdet
    return value.mean().float() / 2
