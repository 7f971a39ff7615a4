"""PDB4Rec's mixer, reconstructed from the paper's prose. docs/models.md lists our choices.

A spectrum is a real tensor [windows, bands, slots in a band, 2, dim].
"""

from typing import Literal

import torch
from torch import Tensor, nn

from spectrarec.models.sequential.encoder import linear, small
from spectrarec.models.sequential.fourier import as_real_matrix


class BlockLinear(nn.Module):
    """A complex linear map of the features that is block-diagonal, and shared by all bins."""

    def __init__(self, dim: int, blocks: int) -> None:
        super().__init__()
        size = dim // blocks
        self.weight = nn.Parameter(torch.randn(2, blocks, size, size) / (2 * size) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(2 * dim))

    def forward(self, spectrum: Tensor) -> Tensor:
        # Blocks this small multiply faster as one dense matrix.
        identity = torch.eye(self.weight.shape[1], device=spectrum.device)[:, None, :, None]
        real, imaginary = (self.weight[:, :, :, None] * identity).flatten(3).flatten(1, 2)
        rows = spectrum.reshape(-1, len(self.bias))
        return torch.addmm(self.bias, rows, as_real_matrix(real, imaginary)).view_as(spectrum)


class SpectrumMiner(nn.Module):
    """The Efficient Spectrum Miner: mixes the bins inside a band, then the features of a bin."""

    def __init__(
        self, dim: int, slots: int, blocks: int, mixing: Literal["both", "channel", "bins"]
    ) -> None:
        super().__init__()
        self.bins = None
        self.channels = None
        if mixing != "channel":
            self.bins = nn.Parameter(torch.stack([torch.eye(slots), torch.zeros(slots, slots)]))
        if mixing != "bins":
            self.channels = nn.Sequential(
                BlockLinear(dim, blocks), nn.ReLU(), BlockLinear(dim, blocks)
            )

    def fold_into(self, to_spectrum: Tensor) -> Tensor:
        """Mixing bins is linear, so it is applied to the DFT [bands, slots, 2, window] itself."""
        if self.bins is None:
            return to_spectrum
        real, imaginary = to_spectrum.unbind(2)
        mixed_real = self.bins[0] @ real - self.bins[1] @ imaginary
        return torch.stack([mixed_real, self.bins[0] @ imaginary + self.bins[1] @ real], 2)

    def forward(self, spectrum: Tensor) -> Tensor:
        mined: Tensor = spectrum if self.channels is None else self.channels(spectrum)
        return mined


class BandAttention(nn.Module):
    """Frequency-Band Self-Attention: amplitudes relate the bands, and values keep their phase."""

    def __init__(self, dim: int, bands: int, heads: int) -> None:
        super().__init__()
        self.heads, self.norm, self.bands = heads, nn.LayerNorm(dim), small(bands, dim)
        self.relate = linear(dim, 2 * dim, bias=False)
        self.value, self.output = linear(dim, dim, bias=False), linear(dim, dim, bias=False)

    def weights(self, spectrum: Tensor, band_sizes: Tensor) -> Tensor:
        """Windows by heads by bands by bands."""
        power = (spectrum * spectrum).flatten(2, 3).sum(2) / band_sizes[:, None]
        tokens = self.norm((power + 1e-8).sqrt()) + self.bands
        query, key = self.relate(tokens).unflatten(2, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)
        weights: Tensor = (query @ key.mT * key.shape[-1] ** -0.5).softmax(-1)
        return weights

    def forward(self, spectrum: Tensor, band_sizes: Tensor, readout: Tensor) -> Tensor:
        """The spectrum plus what attention adds to it, taken back to time by `readout`.

        The readout, [positions, bands, slots x 2], and the values are linear. So the readout is
        joined to the attention's weights, and values are taken of the few sums that it gives.
        """
        weights, dim = self.weights(spectrum, band_sizes), spectrum.shape[-1]
        unmixed = torch.eye(weights.shape[2]).to(weights).expand(len(weights), 1, -1, -1)
        joined = torch.einsum("whnp,tns->wthps", torch.cat([unmixed, weights], 1), readout)
        sums = joined.flatten(3).flatten(1, 2) @ spectrum.flatten(1, 3)
        value = self.value.weight.view(self.heads, -1, dim)
        output = self.output.weight.T.reshape(self.heads, -1, dim)
        plain, attended = sums.view(len(sums), len(readout), -1).tensor_split([dim], 2)
        mixed: Tensor = plain + attended @ (value.mT @ output).flatten(0, 1)
        return mixed


class Balancer(nn.Module):
    """The Bootstrapping Balancer: favours high bands at first, and settles at `alpha`."""

    progress: Tensor

    def __init__(self, bands: int, alpha: float) -> None:
        super().__init__()
        self.bands, self.alpha = bands, alpha
        self.register_buffer("progress", torch.zeros(()))  # of the warm-up; saved with the model

    def forward(self) -> Tensor:
        """A weight per band. They average 1."""
        high = self.alpha + (1 - self.alpha) / 2 * (1 - self.progress).clamp(min=0)
        height = torch.linspace(0, 1, self.bands, device=self.progress.device)
        weights: Tensor = 2 * ((1 - high) * (1 - height) + high * height)
        return weights


def compactness(spectrum: Tensor, bins: int, epsilon: float, rescale: bool) -> Tensor:
    """The mean of logdet(I + dim / (bins epsilon^2) Z Z^H) / 2, over windows.

    Without `rescale`, the network could meet it by shrinking the whole spectrum.
    """
    parts = spectrum.flatten(1, 2).double()
    if rescale:
        parts = parts * (parts.square().sum((1, 2, 3), keepdim=True) / bins + 1e-12).rsqrt()
    tokens = torch.complex(*parts.unbind(2))
    dim = tokens.shape[2]
    gram = tokens @ tokens.mH if tokens.shape[1] <= dim else tokens.mH @ tokens
    identity = torch.eye(gram.shape[1], device=gram.device)
    factor = torch.linalg.cholesky_ex(identity + dim / (bins * epsilon**2) * gram).L
    value: Tensor = factor.diagonal(dim1=1, dim2=2).real.log().sum(1).mean().float()
    return value
