"""CascadingRank (Ko et al., 2025): personalised ranking that flows down the funnel."""

from typing import Self

import numpy as np
import torch
from pydantic import model_validator
from torch import Tensor

from spectrarec.data.events import EventLog
from spectrarec.data.matrices import by_behavior
from spectrarec.data.pairs import Pairs
from spectrarec.models.base import Recommender
from spectrarec.models.graph.propagation import Graph
from spectrarec.options import Options, option
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.selection import Scores


class CascadingRankOptions(Options):
    alpha: float = option(0.0, "Weight of the user's own events.", ge=0, tune=(0.0, 0.1, 0.3))
    beta: float = option(0.9, "Weight of the previous behaviour.", ge=0, tune=(0.2, 0.5, 0.7, 0.9))
    rounds: int = option(4, "Smoothing rounds per behaviour.", ge=1, le=1_000)

    @model_validator(mode="after")
    def _leave_room_for_the_graph(self) -> Self:
        if self.alpha + self.beta > 1:
            raise ValueError("alpha + beta must be at most 1")
        return self


class CascadingRank(Recommender[CascadingRankOptions]):
    """Graph ranking through the behaviours in funnel order, with nothing to train."""

    name = "cascading-rank"
    options_type = CascadingRankOptions

    def index(self, log: EventLog) -> None:
        super().index(log)
        self._graphs = [Graph(edges, self.device) for edges in by_behavior(log)]

    @property
    def answers_with_torch(self) -> bool:
        return True

    def memory_per_row(self, k: int) -> int:
        return min(len(self.log.users) + len(self.log.items), 50_000)

    def score(self, context: Context) -> Scores:
        """Each column holds one user's scores for all users, then all items."""
        alpha, beta, users = self.options.alpha, self.options.beta, len(self.log.users)
        previous = None
        for behavior, graph in enumerate(self._graphs):
            scores = self._seeds(context, behavior)
            anchor = alpha * scores + beta * (scores if previous is None else previous)
            for _ in range(self.options.rounds):
                scores = torch.add(anchor, graph @ scores, alpha=1 - alpha - beta)
            previous = scores
        assert previous is not None
        return previous[users:].T.contiguous().cpu().numpy()

    def _seeds(self, context: Context, behavior: int) -> Tensor:
        history, users = context.history, len(self.log.users)
        chosen = history.behavior == behavior
        own = Pairs.of(len(context), history.row[chosen], history.item[chosen])
        seeds = np.zeros((users + len(self.log.items), len(context)), np.float32)
        seeds[users + own.item, own.row] = 1 / own.lengths[own.row]
        known = np.flatnonzero(context.users >= 0)
        seeds[context.users[known], known] = 1
        return torch.as_tensor(seeds, device=self.device)
