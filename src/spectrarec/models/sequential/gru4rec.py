"""GRU4Rec (Hidasi et al., 2016): a recurrent mixer."""

from typing import Any, ClassVar

from torch import Tensor, nn

from spectrarec.models.sequential.base import MixerRecommender
from spectrarec.models.sequential.options import ALL_POSITIONS_PER_PASS, SequenceOptions


class GRU4RecOptions(SequenceOptions):
    DEFAULTS: ClassVar[dict[str, Any]] = SequenceOptions.DEFAULTS | ALL_POSITIONS_PER_PASS
    CAUSAL = True


class Recurrence(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.gru = nn.GRU(dim, dim, batch_first=True)

    def forward(self, states: Tensor, last_only: bool) -> Tensor:
        self.gru.flatten_parameters()  # for cuDNN, after averaged weights were swapped in
        mixed: Tensor = self.gru(states)[0]
        return mixed[:, -1:] if last_only else mixed


class GRU4Rec(MixerRecommender[GRU4RecOptions]):
    """A GRU over each user's events, aware of behaviours."""

    name = "gru4rec"
    options_type = GRU4RecOptions

    def mixer(self, window: int) -> nn.Module:
        return Recurrence(self.options.dim)
