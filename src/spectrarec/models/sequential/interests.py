"""MISSL's interests: learned vectors that gather a window's events, by behaviour and shared."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from spectrarec.models.sequential.encoder import NO_SCORE, linear, small

_ALL_KEPT, _MOST_KEPT, _LONG_WINDOW = 6, 11, 50  # events that one interest attends to
_ROUNDS = 2


class GroupedLinear(nn.Module):
    """A linear map for each group, such as a behaviour."""

    def __init__(self, groups: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight, self.bias = small(groups, inputs, outputs), small(groups, 1, outputs)

    def forward(self, rows: Tensor, group: Tensor | None) -> Tensor:
        """[windows, rows, inputs] with a one-hot `group`, or [windows, groups, rows, inputs]."""
        if group is None:
            return torch.einsum("wgri,gio->wgro", rows, self.weight) + self.bias
        spread = (group[..., None] * rows[:, :, None]).flatten(2)
        return spread @ self.weight.flatten(0, 1) + group @ self.bias[:, 0]


class FeedForward(nn.Module):
    """What follows an attention: residuals, norms, and each group's feed-forward layer."""

    def __init__(self, groups: int, dim: int, wide: int, dropout: nn.Module) -> None:
        super().__init__()
        self.widen, self.narrow = GroupedLinear(groups, dim, wide), GroupedLinear(groups, wide, dim)
        self.first_norm, self.last_norm = nn.LayerNorm(dim), nn.LayerNorm(dim)
        self.dropout = dropout

    def forward(self, rows: Tensor, attended: Tensor, group: Tensor | None) -> Tensor:
        rows = self.first_norm(rows + self.dropout(attended))
        change = self.narrow(functional.gelu(self.widen(rows, group)), group)
        updated: Tensor = self.last_norm(rows + self.dropout(change))
        return updated


class Assigned(NamedTuple):
    """Each [windows, positions, dim]."""

    events: Tensor
    own: Tensor  # each event's top interest among its behaviour's
    shared: Tensor  # and among the shared ones


class InterestBlock(nn.Module):
    """The groups of interests are the behaviours, and then the shared one."""

    def __init__(self, behaviors: int, count: int, dim: int, wide: int, dropout: nn.Module) -> None:
        super().__init__()
        self.interests, self.pool = small(behaviors + 1, count, dim), linear(dim, 1, bias=False)
        self.gathered = FeedForward(behaviors + 1, dim, wide, dropout)
        self.mixing = small(2, behaviors + 1, count, count)
        self.returned = FeedForward(behaviors, dim, wide, dropout)

    def forward(self, events: Tensor, behavior: Tensor, real: Tensor) -> Assigned:
        """`behavior` is one-hot, and `real` is false for padding."""
        sees = (functional.pad(behavior, (0, 1), value=1) > 0).mT[:, :, None]  # [w, groups, 1, t]
        shown = sees & real[:, None, None]
        interests, outputs = self.interests.expand(len(events), -1, -1, -1), []
        for _ in range(_ROUNDS):
            weights = _strongest(_attention_logits(interests, events), shown)
            interests = self.gathered(
                interests, (weights.flatten(1, 2) @ events).view(interests.shape), None
            )
            for matrix in self.mixing:
                interests = interests + torch.einsum("gkj,wgjd->wgkd", matrix, interests).relu()
            logits = _attention_logits(interests, events).masked_fill(~sees, NO_SCORE)
            attended = logits.flatten(1, 2).mT.softmax(2) @ interests.flatten(1, 2)
            outputs.append(events := self.returned(events, attended, behavior))
        rounds = torch.stack(outputs)
        top = interests.take_along_dim(logits.argmax(2)[..., None], 2)  # [w, groups, t, dim]
        own = (behavior.mT[..., None] * top[:, :-1]).sum(1)
        return Assigned((self.pool(rounds).softmax(0) * rounds).sum(0), own, top[:, -1])


def _attention_logits(interests: Tensor, events: Tensor) -> Tensor:
    """Scaled dot products, [windows, groups, interests, positions]."""
    products: Tensor = interests.flatten(1, 2) @ events.mT * events.shape[2] ** -0.5
    return products.view(*interests.shape[:3], -1)


def _strongest(logits: Tensor, shown: Tensor) -> Tensor:
    """A softmax over the few best-fitting events that are shown; all 0 if there are none."""
    count = shown.sum(3, keepdim=True)
    growth = (count / _ALL_KEPT).log().clamp(min=0) / torch.tensor(_LONG_WINDOW / _ALL_KEPT).log()
    kept = (_ALL_KEPT + (_MOST_KEPT - _ALL_KEPT) * growth).long().clamp(max=_MOST_KEPT)
    logits = logits.masked_fill(~shown, NO_SCORE)
    best = logits.detach().topk(min(_MOST_KEPT, logits.shape[3])).values
    least = best.take_along_dim(kept.clamp(max=best.shape[3]) - 1, 3)
    return logits.masked_fill(logits < least, NO_SCORE).softmax(3) * (count > 0)
