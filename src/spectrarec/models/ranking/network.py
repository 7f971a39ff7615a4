"""The ranker in torch, for training. `pipeline.ranker` answers with the weights learned here."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spectrarec.arrays import Ints
from spectrarec.models.ranking.training_set import TrainingSet
from spectrarec.pipeline.ranker import CLIP, Weights
from spectrarec.threads import thread_limit
from spectrarec.training.loop import train
from spectrarec.training.options import LoopOptions
from spectrarec.training.run import Epoch, Run
from spectrarec.training.sampling import shuffled_batches

_SAMPLED_CANDIDATES = 100_000
_LISTS_PER_BLOCK = 128


def scale_of(deviation: Tensor) -> Tensor:
    """A feature that never varied says nothing, whatever value it takes later."""
    return (deviation > 1e-4) / deviation.clamp(min=0.05)


class RankerNetwork(nn.Module):
    center: Tensor
    scale: Tensor

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        narrow = width // 2
        self.register_buffer("center", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))
        self.first, self.second = nn.Linear(features, width), nn.Linear(width, narrow)
        self.linear = nn.Parameter(torch.zeros(features))
        self.head = nn.Parameter(torch.zeros(narrow))
        self.own, self.pool = nn.Linear(narrow, narrow), nn.Linear(narrow, narrow, bias=False)
        self.first_score = nn.Parameter(0.1 * torch.randn(narrow))
        self.correction = nn.Parameter(torch.zeros(narrow))

    @classmethod
    def scaled_to(cls, examples: TrainingSet, width: int, device: str) -> Self:
        """A new network. The examples' features are standardised in place."""
        network = cls(examples.features.shape[2], width)
        network.fit_scaling(examples)
        network.standardize(examples.features)
        return network.to(device)

    def fit_scaling(self, examples: TrainingSet) -> None:
        """Find each feature's mean and deviation."""
        step = examples.labels.numel() // _SAMPLED_CANDIDATES + 1
        sample = examples.features[::step][examples.real[::step]].float()
        center = sample.nanmean(0).nan_to_num()
        deviation = (sample - center).square().nanmean(0).nan_to_num().sqrt()
        self.center.copy_(center)
        self.scale.copy_(scale_of(deviation))

    def standardize(self, features: Tensor) -> None:
        """In place, once for all epochs. An absent feature gets its mean."""
        center, scale = self.center.cpu(), self.scale.cpu()
        for block in features.split(_LISTS_PER_BLOCK):
            block.copy_((block - center).mul_(scale).nan_to_num_(0).clamp_(-CLIP, CLIP))

    def forward(self, inputs: Tensor, log_count: Tensor) -> Tensor:
        """[lists, size] log chances, from standardised [lists, size, features]."""
        hidden = functional.hardswish(self.second(functional.hardswish(self.first(inputs))))
        first = (hidden @ self.head + inputs @ self.linear + log_count).log_softmax(1)
        pooled = self.pool(first.exp()[:, None] @ hidden)
        mixed = torch.addcmul(
            self.own(hidden) + pooled, (first - log_count)[..., None], self.first_score
        )
        return (first + functional.hardswish(mixed) @ self.correction).log_softmax(1)

    def weights(self) -> Weights:
        def with_bias(layer: nn.Linear, *columns: Tensor) -> Tensor:
            return torch.column_stack([layer.weight, *columns, layer.bias])

        tensors = {
            "center": self.center,
            "scale": self.scale,
            "first": with_bias(self.first),
            "second": with_bias(self.second),
            "linear": self.linear,
            "head": self.head,
            "own": with_bias(self.own, self.first_score),
            "pool": self.pool.weight,
            "correction": self.correction,
            "trust": torch.ones(1),
            "rule": torch.zeros_like(self.linear),
        }
        return Weights(**{name: t.detach().cpu().numpy().copy() for name, t in tensors.items()})


@dataclass(frozen=True, eq=False)
class RankerObjective:
    """Cross-entropy over each of some `lists`, whose features are standardised."""

    network: RankerNetwork
    examples: TrainingSet
    lists: Ints
    batch_size: int
    warm_up_epochs: int = 0

    def batches(self, rng: np.random.Generator) -> list[Ints]:
        return [self.lists[b] for b in shuffled_batches(rng, len(self.lists), self.batch_size)]

    def loss(self, lists: Ints, _: np.random.Generator | None = None) -> Tensor:
        batch = self.examples.take(lists, self.network.center.device)
        chances: Tensor = self.network(batch.features.float(), batch.log_count)
        return -(chances * batch.labels).sum() / batch.labels.sum()

    def likelihood(self) -> float:
        """The mean log chance of the held-out purchases: far less noisy than a ranking metric."""
        parts = np.split(self.lists, range(_LISTS_PER_BLOCK, len(self.lists), _LISTS_PER_BLOCK))
        return -sum(self.loss(part).item() * len(part) for part in parts) / len(self.lists)


def train_ranker(
    objective: RankerObjective, stopping: RankerObjective | None, options: LoopOptions, run: Run
) -> list[Epoch]:
    """The weight decay is divided by the number of lists."""
    decay = options.weight_decay / len(objective.lists)
    options = options.model_copy(update={"weight_decay": decay})
    validate = stopping.likelihood if stopping and len(stopping.lists) else None
    # Its steps are too small to share: threads would wait for each other at every one.
    with thread_limit(1):
        return train(objective, options, run, validate, "log-likelihood")
