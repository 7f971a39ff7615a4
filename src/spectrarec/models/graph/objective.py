"""Batches and the ranking loss of every graph model."""

from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional

from spectrarec.arrays import Ints, locate
from spectrarec.data.events import EventLog
from spectrarec.data.matrices import interactions
from spectrarec.models.graph.network import (
    GraphNetwork,
    Step,
)
from spectrarec.training.losses import dot, log_partition
from spectrarec.training.sampling import SharedSampler, UnseenSampler, shuffled_batches


class GraphObjective:
    warm_up_epochs = 0

    def __init__(self, network: GraphNetwork[Any], log: EventLog) -> None:
        self.network, self.options = network, network.options
        purchases = interactions(log, log.target_index)
        self._users, self._items = purchases.nonzero()
        self._unseen = UnseenSampler(
            purchases if self.options.negative_pool == "unbought" else interactions(log)
        )
        self._shared = SharedSampler(
            (log.buyers + 1.0) ** self.options.skew, self.options.negatives
        )
        self._fixed: Ints | None = None
        if not self.options.fresh_negatives:
            self._fixed = self._unseen.draw(self._users, np.random.default_rng(len(log)))

    def batches(self, rng: np.random.Generator) -> list[Ints]:
        self._shared.restart()
        self.network.start_epoch()
        options, count = self.options, len(self._users)
        size = max(options.batch_size, -(-count // (options.most_steps or count or 1)))
        return shuffled_batches(rng, count, size)

    def loss(self, batch: Ints, rng: np.random.Generator) -> Tensor:
        users, items = self._users[batch], self._items[batch]
        if self.options.loss == "softmax":
            negatives, correction = self._shared.draw(rng)
            return self.loss_of(users, items, negatives, rng, correction)
        negatives = self._unseen.draw(users, rng) if self._fixed is None else self._fixed[batch]
        return self.loss_of(users, items, negatives, rng)

    def loss_of(
        self,
        users: Ints,
        items: Ints,
        negatives: Ints,
        rng: np.random.Generator,
        correction: np.ndarray | None = None,
    ) -> Tensor:
        """With `correction`, the negatives are shared; without, there is one per row."""
        network, options, on_device = self.network, self.options, self.network.on_device
        roles = np.concatenate([users, network.users + items, network.users + negatives])
        nodes, slots = np.unique(roles.astype(np.int64), return_inverse=True)
        sizes = [len(users), len(items), len(negatives)]
        user_slots, positive_slots, negative_slots = on_device(slots).split(sizes)
        step = Step(nodes, user_slots, positive_slots, negative_slots, users, items, rng)
        vectors, own_loss = network.step(step)
        user, positive, negative = vectors.index_select(0, on_device(slots)).split(sizes)
        if correction is None:
            loss = network.ranking_loss(user, positive, negative)
        else:
            scaled = user / options.temperature
            of_negatives = log_partition(
                scaled, negative, on_device(correction), on_device(locate(negatives, items))
            )
            loss = functional.softplus(of_negatives - dot(scaled, positive)).mean()
        if options.output_penalty:
            norms = user.norm() + positive.norm() + negative.norm()
            loss = loss + options.output_penalty * norms / len(users)
        return loss + own_loss
