"""UIPL (Yan et al., 2025): the part of a user that holds in every union of behaviours."""

from itertools import combinations
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spectrarec.arrays import Ints
from spectrarec.data.events import EventLog
from spectrarec.data.matrices import interactions
from spectrarec.errors import InputError
from spectrarec.models.graph.base import GraphRecommender
from spectrarec.models.graph.network import GraphNetwork, Step
from spectrarec.models.graph.options import GraphOptions
from spectrarec.models.graph.propagation import Graph, rows_at
from spectrarec.options import option
from spectrarec.training.losses import dot, log_partition
from spectrarec.training.sampling import UnseenSampler

MOST_BEHAVIORS = 5


class UIPLOptions(GraphOptions):
    DEFAULTS: ClassVar[dict[str, Any]] = {
        "layers": 2,
        "epochs": 20,
        "patience": 2,
        "batch_size": 8192,
        "learning_rate": 2e-3,
        "deviation": 0.012,
        "negative_pool": "unvisited",
    }

    kl: float = option(0.01, "Weight of the autoencoder's KL term.", ge=0, tune=(0.01, 0.1))
    orthogonality: float = option(1e-4, "Keeps invariant and residual parts apart.", ge=0)
    pointwise: float = option(
        0.1, "Weight of BCE in every environment.", ge=0, tune=(0.01, 0.1, 0.5)
    )
    contrast: float = option(0.01, "Weight of the contrast.", ge=0, tune=(0.01, 0.1))
    contrast_temperature: float = option(0.1, "The temperature of the contrast.", gt=0)
    l2: float = option(1e-3, "Penalty on the tables' norms.", ge=0)


class UIPLNetwork(GraphNetwork[UIPLOptions]):
    """The environments are the single behaviours in order, and then their unions."""

    def __init__(self, options: UIPLOptions, log: EventLog) -> None:
        super().__init__(options, log)
        if len(log.behaviors) > MOST_BEHAVIORS:
            raise InputError(
                f"uipl builds a graph for every union of behaviours, so it takes at most "
                f"{MOST_BEHAVIORS}, not {len(log.behaviors)}. Merge some with --rename."
            )
        dim, half, latent = options.dim, options.dim // 2, max(options.dim // 4, 1)
        self.encoder = nn.Sequential(nn.Linear(dim, half), nn.ReLU(), nn.Linear(half, 2 * latent))
        self.decoder = nn.Sequential(nn.Linear(latent, half), nn.ReLU(), nn.Linear(half, dim))

    def connect(self, log: EventLog) -> None:
        single = range(len(log.behaviors))
        unions = [union for size in single for union in combinations(single, size + 1)]
        self.graphs = [Graph(interactions(log, *union), self.embedding.device) for union in unions]
        degrees = np.array([graph.item_degrees for graph in self.graphs[: len(single)]])
        self.shares = self.on_device(degrees / np.maximum(degrees.sum(0), 1)).to(
            self.embedding.dtype
        )
        self.log, self.unvisited = log, UnseenSampler(interactions(log))

    def parts(self, user_ids: np.ndarray) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Users' invariant and residual parts by environment, all items, and the KL term."""
        weights = [1] * (self.options.layers + 1)
        shared = self.graphs[-1].propagate(self.embedding, weights, unit_rows=True)
        nodes = np.append(user_ids, np.arange(self.users, len(shared)))
        views = torch.stack(
            [g.propagate(shared, weights, unit_rows=True, nodes=nodes) for g in self.graphs]
        )
        users, items = views.split([len(user_ids), len(shared) - self.users], 1)
        mean, log_variance = self.encoder(users).chunk(2, 2)
        latent = mean + torch.randn_like(mean) * (log_variance / 2).exp() if self.training else mean
        invariant = self.decoder(latent)
        kl = (mean.square() + log_variance.exp() - 1 - log_variance).sum(2).mean() / 2
        return (
            invariant,
            users - invariant,
            (self.shares[..., None] * items[: len(self.shares)]).sum(0),
            kl,
        )

    def forward(self, nodes: Ints | None = None) -> Tensor:
        invariant, residual, items, _ = self.parts(np.arange(self.users))
        vectors = torch.cat([invariant.mean(0) + residual[self.log.target_index], items])
        return rows_at(vectors, nodes)

    def step(self, batch: Step) -> tuple[Tensor, Tensor]:
        options, history, target = self.options, self.log.history, self.log.target_index
        user_ids = np.unique(batch.user_ids)
        invariant, residual, items, kl = self.parts(user_ids)
        visited = history.item[
            history.offsets[user_ids] + batch.rng.integers(history.lengths[user_ids])
        ]
        _, item, truth = self.with_negatives(user_ids, visited, self.unvisited, batch.rng)
        of_negatives = items.index_select(0, self.on_device(item)).view(
            -1, len(user_ids), options.dim
        )
        logits = torch.einsum("mud,nud->mnu", invariant, of_negatives).flatten(1)
        pointwise = functional.binary_cross_entropy_with_logits(logits, truth.expand_as(logits))

        some = self.on_device(batch.some_distinct(np.arange(len(user_ids))))
        other = (target + batch.rng.integers(1, max(len(self.graphs), 2))) % len(self.graphs)
        anchor, positive = (
            functional.normalize(invariant[m].index_select(0, some)) for m in (target, other)
        )
        anchor = anchor / options.contrast_temperature
        negatives = functional.normalize(residual.index_select(1, some).flatten(0, 1))
        contrast = functional.softplus(
            log_partition(anchor, negatives) - dot(anchor, positive)
        ).mean()
        loss = (
            options.kl * kl
            + options.orthogonality * dot(invariant, residual).square().mean()
            + options.pointwise * pointwise
            + options.contrast * contrast
            + options.l2 * self.table_norms()
        )
        chosen = rows_at(items, batch.nodes[len(user_ids) :] - self.users)
        return torch.cat([invariant.mean(0) + residual[target], chosen]), loss


class UIPL(GraphRecommender[UIPLOptions]):
    """Invariant preferences across unions of behaviours."""

    name = "uipl"
    options_type = UIPLOptions
    network_type = UIPLNetwork
