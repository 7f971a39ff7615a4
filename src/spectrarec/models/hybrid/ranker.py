"""A small network that orders one user's candidates, each in the light of the others."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spectrarec.arrays import Floats, Ints, batches_within
from spectrarec.models.hybrid.lessons import Lessons
from spectrarec.training.sampling import shuffled_batches

_SAMPLED_CANDIDATES = 100_000
_CANDIDATES_PER_BLOCK = 20_000
_FURTHEST = 10  # standard deviations


class Ranker(nn.Module):
    """Scores once, pools the list by those scores, and corrects each score given the pool.

    Pooling by score lets weak candidates come and go with little effect on the rest.
    """

    center: Tensor
    scale: Tensor

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        narrow = width // 2
        self.register_buffer("center", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))
        self.first, self.second = nn.Linear(features, width), nn.Linear(width, narrow)
        self.direct = nn.Parameter(torch.zeros(features))
        self.alone = nn.Parameter(torch.zeros(narrow))
        self.own, self.pool = nn.Linear(narrow, narrow), nn.Linear(narrow, narrow, bias=False)
        self.standing = nn.Parameter(0.1 * torch.randn(narrow))
        self.together = nn.Parameter(torch.zeros(narrow))

    def standardize_for(self, features: Floats) -> None:
        sample = features[:: len(features) // _SAMPLED_CANDIDATES + 1].astype(np.float32)
        present = np.ma.masked_invalid(sample)
        self.center.copy_(torch.from_numpy(present.mean(0).filled(0)))
        # A feature that never varied says nothing, whatever value it takes later.
        spread = present.std(0).filled(0)
        self.scale.copy_(torch.from_numpy((spread > 1e-4) / np.maximum(spread, 0.05)))

    def forward(
        self, features: Floats, row: Ints, rows: int, multiplicity: Floats | None = None
    ) -> Tensor:
        """The log of each candidate's chance, among those of its row.

        In a thinned list, `multiplicity` is the log of how many candidates each stands for.
        """
        device = self.center.device
        row_index = torch.as_tensor(row, dtype=torch.int64, device=device)
        many = 0 if multiplicity is None else torch.as_tensor(multiplicity, device=device)
        inputs = torch.as_tensor(features, device=device).to(self.center.dtype, copy=True)
        inputs.sub_(self.center).mul_(self.scale).nan_to_num_(0).clamp_(-_FURTHEST, _FURTHEST)
        hidden = functional.silu(self.second(functional.silu(self.first(inputs))))
        alone = log_shares(hidden @ self.alone + inputs @ self.direct + many, row_index, rows)
        pooled = hidden.new_zeros(rows, hidden.shape[1])
        pooled = pooled.index_add(0, row_index, hidden * alone.exp()[:, None])
        context = self.pool(pooled).index_select(0, row_index).addr(alone - many, self.standing)
        correction = functional.silu(self.own(hidden) + context) @ self.together
        return log_shares(alone + correction, row_index, rows)


def log_shares(scores: Tensor, row: Tensor, rows: int) -> Tensor:
    """A log-softmax within each row."""
    best = scores.new_full((rows,), -torch.inf).scatter_reduce(0, row, scores.detach(), "amax")
    shifted = scores - best[row]
    totals = scores.new_zeros(rows).index_add(0, row, shifted.exp())
    return shifted - totals.log().index_select(0, row)


@dataclass(frozen=True, eq=False)
class RankerObjective:
    network: Ranker
    lessons: Lessons
    lists: Ints
    batch_size: int
    warm_up_epochs: int = 0

    def batches(self, rng: np.random.Generator) -> list[Ints]:
        return [self.lists[b] for b in shuffled_batches(rng, len(self.lists), self.batch_size)]

    def loss(self, lists: Ints, rng: np.random.Generator) -> Tensor:
        batch, multiplicity = self.lessons.thinned(lists, rng)
        chances: Tensor = self.network(batch.features, batch.row, len(batch), multiplicity)
        return -chances @ torch.as_tensor(batch.label_weights(), device=chances.device)

    def likelihood(self) -> float:
        """The mean log chance of the hidden purchases: far less noisy than a ranking metric."""
        parts = batches_within(self.lessons.lengths[self.lists], _CANDIDATES_PER_BLOCK)
        rng = np.random.default_rng(0)  # the same thinning in every epoch
        total = sum(self.loss(self.lists[p], rng).item() * (p.stop - p.start) for p in parts)
        return -total / len(self.lists)
