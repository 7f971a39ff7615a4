"""The prediction loss of every sequential model."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spectrarec.arrays import Ints, locate
from spectrarec.data.events import EventLog
from spectrarec.data.matrices import interactions
from spectrarec.models.sequential.encoder import NO_SCORE, Encoder, places
from spectrarec.models.sequential.examples import Batch, Examples
from spectrarec.models.sequential.windows import lookup
from spectrarec.training.losses import dot, log_partition
from spectrarec.training.sampling import SharedSampler, UnseenSampler

_GBCE_CALIBRATION = 0.75  # Petrov and Macdonald's t
_LEAST_LEFT = 1e-7  # of a sum in single precision, after one of its terms is subtracted


class SequenceObjective:
    warm_up_epochs = 0

    def __init__(self, network: Encoder, log: EventLog) -> None:
        self.network, self.options, self.log = network, network.options, log
        self.examples = Examples(log, self.options, network.shape.window)
        events = log.item_events
        # Busy items hold most of a softmax's mass, so drawing them more often lessens its noise.
        weights = np.sqrt(events + 1.0) if self.options.loss == "softmax" else np.ones(len(events))
        self._shared = SharedSampler(weights, self.options.negatives)
        self._unbought = UnseenSampler(interactions(log, log.target_index))

    def batches(self, rng: np.random.Generator) -> list[Ints]:
        self._shared.restart()
        return self.examples.epoch(rng)

    def loss(self, chosen: Ints, rng: np.random.Generator) -> Tensor:
        batch = self.examples.batch(chosen)
        inputs = self.network.embed(batch.windows)
        states = self.network(batch.windows, inputs)
        losses = self.label_losses(batch, inputs, states, rng)
        return losses @ self.on_device(batch.weight / batch.weight.sum()) + self.penalty(
            batch, states
        )

    def penalty(self, batch: Batch, states: Tensor) -> Tensor | float:
        """A model's own terms of the loss."""
        return 0.0

    def label_losses(
        self, batch: Batch, inputs: Tensor, states: Tensor, rng: np.random.Generator
    ) -> Tensor:
        network = self.network
        # Labels that are asked for at one place, by one behaviour, share their negatives' scores.
        place = places(states, batch.window, batch.position)
        keys = place * len(network.behaviors) + batch.behavior
        _, first, query = np.unique(keys, return_index=True, return_inverse=True)
        where = batch.window[first], batch.position[first], batch.behavior[first]
        distinct = network.queries(states, *where)
        queries = lookup(distinct, query)
        if self.options.loss == "bce":
            negatives = self._unbought.draw(batch.users[batch.window], rng)
        else:
            negatives, correction = self._shared.draw(rng)
        vectors = lookup(network.items, np.concatenate([batch.item, negatives]))
        positive_rows, negative_rows = vectors.split([len(batch.item), len(negatives)])
        positive = dot(queries, positive_rows)
        if self.options.loss == "bce":
            return functional.softplus(-positive) + functional.softplus(dot(queries, negative_rows))
        if self.options.loss == "gbce":
            rate = min(len(negatives) / max(len(network.items) - 1, 1), 1)
            power = _GBCE_CALIBRATION * (rate - 1) + 1
            wrong = functional.softplus(queries @ negative_rows.T) * self.on_device(
                negatives != batch.item[:, None]
            )
            return power * functional.softplus(-positive) + wrong.sum(1)

        drawn = lookup(log_partition(distinct, negative_rows, self.on_device(correction)), query)
        # A label may be among the negatives. Others share their sum, so it is subtracted.
        slot = locate(negatives, batch.item)
        own_correction = self.on_device(np.where(slot >= 0, correction[slot], NO_SCORE))
        own = (positive + own_correction - drawn).exp()
        total = torch.logaddexp(positive, drawn + (1 - own).clamp(min=_LEAST_LEFT).log())
        if network.pointer is not None:
            pointed = lookup(network.pointer(batch.windows, inputs, states, *where), query)
            other = self.on_device(batch.windows.item[batch.window] != batch.item[:, None])
            total = torch.logaddexp(total, _log_sum_exp(pointed))
            positive = torch.logaddexp(positive, _log_sum_exp(pointed.masked_fill(other, NO_SCORE)))
        return total - positive

    def on_device(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.network.items.device)


def _log_sum_exp(logits: Tensor) -> Tensor:
    """Along rows, through the fused softmax kernel, which is several times faster on a CPU."""
    best = logits.detach().argmax(1, keepdim=True)
    return (logits.gather(1, best) - logits.log_softmax(1).gather(1, best)).squeeze(1)
