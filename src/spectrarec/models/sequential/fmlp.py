"""FMLP-Rec (Zhou et al., 2022): a learned complex gain for each frequency and feature."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from spectrarec.models.sequential.base import MixerRecommender
from spectrarec.models.sequential.encoder import small
from spectrarec.models.sequential.fourier import along_time, complex_product, transforms
from spectrarec.models.sequential.options import ONE_PASS_PER_LABEL, SequenceOptions


class FMLPOptions(SequenceOptions):
    DEFAULTS: ClassVar[dict[str, Any]] = SequenceOptions.DEFAULTS | ONE_PASS_PER_LABEL


class LearnedFilter(nn.Module):
    to_spectrum: Tensor
    to_time: Tensor

    def __init__(self, dim: int, window: int) -> None:
        super().__init__()
        bins = window // 2 + 1
        self.real, self.imaginary = small(bins, 1, dim), small(bins, 1, dim)
        forward, inverse = transforms(window, torch.arange(bins))
        self.register_buffer("to_spectrum", forward, persistent=False)
        self.register_buffer("to_time", inverse, persistent=False)

    def forward(self, states: Tensor, last_only: bool) -> Tensor:
        width = states.shape[1]
        spectrum = along_time(self.to_spectrum[:, -width:], states).unflatten(1, (-1, 2))
        filtered = complex_product(spectrum, self.real, self.imaginary).flatten(1, 2)
        return along_time(self.to_time[-1 if last_only else -width :], filtered)


class FMLP(MixerRecommender[FMLPOptions]):
    """An element-wise spectral filter over each user's events, aware of behaviours."""

    name = "fmlp"
    options_type = FMLPOptions

    def mixer(self, window: int) -> nn.Module:
        return LearnedFilter(self.options.dim, window)
