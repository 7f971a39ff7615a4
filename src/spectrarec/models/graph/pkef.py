"""PKEF (Meng et al., 2023): a cascade that a parallel stream corrects, and gated experts."""

from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spectrarec.arrays import Ints
from spectrarec.data.events import EventLog
from spectrarec.data.matrices import by_behavior
from spectrarec.models.graph.base import GraphRecommender
from spectrarec.models.graph.network import GraphNetwork, Step, batch_l2
from spectrarec.models.graph.options import GraphOptions
from spectrarec.models.graph.propagation import neighbor_means, rows_at
from spectrarec.options import option
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.selection import Scores
from spectrarec.training.losses import bpr, dot, projection, share_along
from spectrarec.training.sampling import UnseenSampler

_CORRECTION, _EXPERT_SCALE, _SCORE_SCALE = 0.3, 0.01, 300


class PKEFOptions(GraphOptions):
    DEFAULTS: ClassVar[dict[str, Any]] = {
        "layers": 1,
        "batch_size": 8192,
        "deviation": 0.002,
        "learning_rate": 1e-3,
    }

    loss: Literal["bpr"] = option("bpr", "Its gate scores pairs, so negatives are not shared.")
    first_layers: int = option(2, "Layers on the first behaviour.", ge=1, le=64, tune=(1, 2, 3, 4))
    second_weight: float = option(
        2.0, "The second behaviour's loss, relative to the target's.", ge=0, tune=(0.0, 1.0, 2.0)
    )
    l2: float = option(1e-2, "L2 on a batch's embeddings.", ge=0, tune=(1e-3, 1e-2, 1e-1))


class PKEFNetwork(GraphNetwork[PKEFOptions]):
    """A shared expert is a multiple of the task's own vector, so a node is that vector and then
    each other behaviour's multiple."""

    def __init__(self, options: PKEFOptions, log: EventLog) -> None:
        super().__init__(options, log)
        self.user_gate = nn.Linear(options.dim, len(log.behaviors))
        self.item_gate = nn.Linear(options.dim, len(log.behaviors), bias=False)

    def connect(self, log: EventLog) -> None:
        edges = by_behavior(log)
        self.graphs = [neighbor_means(own, self.embedding.device) for own in edges]
        self.tasks = {len(edges) - 1: 1.0} | ({1: self.options.second_weight} if edges[2:] else {})
        # With another behaviour: the task's pairs that lack it.
        self.samplers = {
            (task, b): UnseenSampler(edges[task] > other if b != task else other)
            for task in self.tasks
            for b, other in enumerate(edges)
        }

    def streams(self) -> tuple[list[Tensor], list[Tensor]]:
        """Each behaviour's cascaded and parallel vectors."""
        start: Tensor = self.embedding
        cascaded, parallel = [], []
        for behavior, graph in enumerate(self.graphs):
            own, beside = [start], list[Tensor]([self.embedding])
            for _ in range(self.options.layers if behavior else self.options.first_layers):
                beside.append(beside[-1] + graph.multiply(beside[-1]))
                message = graph.multiply(own[-1])
                factor = 1 + _CORRECTION * share_along(beside[-1], message)
                own.append(own[-1].addcmul(message, factor))
            cascaded.append(sum(own[1:], own[0]))
            parallel.append(sum(beside[1:], beside[0]))
            start = own[-1] + start
        return cascaded, parallel

    def experts(self, cascaded: list[Tensor], task: int, nodes: Ints | None) -> Tensor:
        others = [rows_at(table, nodes) for table in cascaded]
        own = others.pop(task)
        return torch.cat([own, *(_EXPERT_SCALE * share_along(each, own) for each in others)], 1)

    def gate(self, rows: Tensor, layer: nn.Module) -> tuple[Tensor, Tensor, Tensor]:
        """One side's vectors, its factors of the gate's weights, and those times its multiples."""
        own, multiples = rows.tensor_split([self.options.dim], 1)
        weights = layer(own).softmax(1)
        return own, weights, weights * functional.pad(multiples, (1, 0), value=1)

    def scores(self, users: Tensor, items: Tensor, product: Any) -> Tensor:
        """`product` takes the dot products of pairs, or of all users with all items."""
        sides = self.gate(users, self.user_gate), self.gate(items, self.item_gate)
        own, total, weighted = map(product, *sides, strict=True)
        scores: Tensor = _SCORE_SCALE * own * weighted / total.clamp(min=1e-30)
        return scores

    def ranking_loss(self, users: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
        right, wrong = (self.scores(users, items, dot) for items in (positives, negatives))
        return functional.softplus(wrong - right).mean()

    def forward(self, nodes: Ints | None = None) -> Tensor:
        return self.experts(self.streams()[0], -1, nodes)

    def step(self, batch: Step) -> tuple[Tensor, Tensor]:
        cascaded, parallel = self.streams()
        loss = self.options.l2 * batch_l2(rows_at(self.embedding, batch.nodes), batch)
        for (task, other), sampler in self.samplers.items():
            if is_given := task == other == len(cascaded) - 1:
                triples = batch.nodes[torch.cat(batch.roles).cpu().numpy()]
            elif not len(triples := self.triples(sampler, batch)):
                continue
            if other == task:
                rows = rows_at(parallel[task], triples)
            else:
                own, theirs = (rows_at(cascaded[b], triples) for b in (task, other))
                rows = _EXPERT_SCALE * (theirs - projection(theirs, own))
            term = bpr(*(np.sqrt(_SCORE_SCALE) * rows).chunk(3))
            if other == task and not is_given:
                term = term + self.ranking_loss(*self.experts(cascaded, task, triples).chunk(3))
            loss = loss + self.tasks[task] * term
        return self.experts(cascaded, -1, batch.nodes), loss


class PKEF(GraphRecommender[PKEFOptions]):
    """Parallel and cascaded graph convolution, with a gate over experts for each pair."""

    name = "pkef"
    options_type = PKEFOptions
    network_type = PKEFNetwork
    network: PKEFNetwork

    @torch.no_grad()
    def score(self, context: Context) -> Scores:
        users = self.encode(context)
        return self.network.scores(users, self.item_rows, functional.linear).cpu().numpy()
