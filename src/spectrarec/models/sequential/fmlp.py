"""FMLP-Rec (Zhou et al., 2022): a learned complex gain for each frequency and feature."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from spectrarec.models.sequential.base import MixerRecommender
from spectrarec.models.sequential.encoder import small
from spectrarec.models.sequential.options import ONE_PASS_PER_LABEL, SequenceOptions
from spectrarec.models.sequential.windows import lookup


class FMLPOptions(SequenceOptions):
    DEFAULTS: ClassVar[dict[str, Any]] = SequenceOptions.DEFAULTS | ONE_PASS_PER_LABEL


class LearnedFilter(nn.Module):
    def __init__(self, dim: int, window: int) -> None:
        super().__init__()
        self.window, bins = window, window // 2 + 1
        self.real, self.imaginary = small(bins, 1, dim), small(bins, 1, dim)

    def forward(self, states: Tensor, last_only: bool) -> Tensor:
        """A product of spectra is a circular convolution, which needs no spectrum per window."""
        gain = torch.complex(self.real, self.imaginary)[:, 0]
        response = torch.fft.irfft(gain, self.window, dim=0)  # [distance, dim]
        position = np.arange(states.shape[1])
        distance = (position[-1 if last_only else 0 :, None] - position) % self.window
        return torch.einsum("tsd,wsd->wtd", lookup(response, distance), states).contiguous()


class FMLP(MixerRecommender[FMLPOptions]):
    """An element-wise spectral filter over each user's events, aware of behaviours."""

    name = "fmlp"
    options_type = FMLPOptions

    def mixer(self, window: int) -> nn.Module:
        return LearnedFilter(self.options.dim, window)
