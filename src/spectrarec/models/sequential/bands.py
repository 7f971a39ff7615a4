"""How PDB4Rec relates its bands, reconstructed from the paper's prose.

A spectrum is a complex tensor [windows, bands, slots in a band, dim].
"""

from typing import Any

import torch
from torch import Tensor, nn

from spectrarec.models.sequential.encoder import linear, small


class BandAttention(nn.Module):
    """Frequency-Band Self-Attention: amplitudes relate the bands, and values keep their phase."""

    def __init__(self, dim: int, bands: int, heads: int) -> None:
        super().__init__()
        self.heads, self.norm, self.bands = heads, nn.LayerNorm(dim), small(bands, dim)
        self.relate = linear(dim, 2 * dim, bias=False)
        self.value, self.output = linear(dim, dim, bias=False), linear(dim, dim, bias=False)

    def weights(self, spectrum: Tensor, band_sizes: Tensor) -> Tensor:
        """Windows by heads by bands by bands."""
        power = _BandEnergy.apply(spectrum) / band_sizes[:, None]
        tokens = self.norm((power + 1e-8).sqrt()) + self.bands
        query, key = self.relate(tokens).unflatten(2, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)
        weights: Tensor = (query @ key.mT * key.shape[-1] ** -0.5).softmax(-1)
        return weights

    def forward(self, spectrum: Tensor, band_sizes: Tensor, readout: Tensor) -> Tensor:
        """The spectrum plus what attention adds to it, taken back to time by `readout`.

        The readout, [positions, bands, slots], and the values are linear. So the readout is
        joined to the attention's weights, and values are taken of the few sums that it gives.
        """
        weights, dim = self.weights(spectrum, band_sizes), spectrum.shape[-1]
        unmixed = torch.eye(weights.shape[2]).to(weights).expand(len(weights), 1, -1, -1)
        weights = torch.cat([unmixed, weights], 1).to(readout)
        joined = torch.einsum("whnp,tns->wthps", weights, readout)
        sums = (joined.flatten(3).flatten(1, 2) @ spectrum.flatten(1, 2)).real
        value = self.value.weight.view(self.heads, -1, dim)
        output = self.output.weight.T.reshape(self.heads, -1, dim)
        plain, attended = sums.reshape(len(sums), len(readout), -1).tensor_split([dim], 2)
        mixed: Tensor = plain + attended @ (value.mT @ output).flatten(0, 1)
        return mixed


class _BandEnergy(torch.autograd.Function):
    """[windows, bands, dim]: squared amplitudes summed over slots, in one pass each way."""

    @staticmethod
    def forward(ctx: Any, spectrum: Tensor) -> Tensor:
        ctx.save_for_backward(spectrum)
        first, *others = torch.view_as_real(spectrum).unbind(2)
        squares = first * first
        for slot in others:
            squares.addcmul_(slot, slot)
        return squares[..., 0] + squares[..., 1]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        spectrum: Tensor = ctx.saved_tensors[0]
        return spectrum * (2 * gradients[0][:, :, None]).to(spectrum)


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
