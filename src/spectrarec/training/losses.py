"""Losses that several models share."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_MASKED = -1e4  # finite, so that a row whose only negative is masked stays a number
_ROWS_IN_CACHE = 512
_TINY = 1e-12


def dot(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(-1)


def share_along(vectors: Tensor, onto: Tensor) -> Tensor:
    """[rows, 1]: each row's projection, as a multiple of its row of `onto`."""
    return (dot(vectors, onto) / (dot(onto, onto) + _TINY))[..., None]


def projection(vectors: Tensor, onto: Tensor) -> Tensor:
    return share_along(vectors, onto) * onto


def bpr(users: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
    """The mean of -log sigmoid(positive score - negative score)."""
    return functional.softplus(dot(users, negatives - positives)).mean()


def info_nce(anchors: Tensor, views: Tensor, temperature: float) -> Tensor:
    """Cross-entropy of cosines, where each anchor's own row of `views` is the right answer."""
    anchors, views = functional.normalize(anchors) / temperature, functional.normalize(views)
    return (log_partition(anchors, views) - dot(anchors, views)).mean()


def log_partition(
    queries: Tensor, keys: Tensor, bias: Tensor | None = None, skip: Tensor | None = None
) -> Tensor:
    """For each query, log sum exp(query . key + bias) over the keys.

    `skip` names one key per query to leave out, or -1: a shared negative can be its own answer.
    """
    bias = keys.new_zeros(len(keys)) if bias is None else bias
    result: Tensor = _LogPartition.apply(queries, keys, bias, skip)
    return result


class _LogPartition(torch.autograd.Function):
    """Works a few rows at a time and keeps only the softmax, which is all the gradient needs."""

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, bias: Tensor, skip: Tensor | None
    ) -> Tensor:
        columns = keys.T.contiguous()
        totals, ctx.shares = [], []
        for start in range(0, len(queries), _ROWS_IN_CACHE):
            rows = slice(start, start + _ROWS_IN_CACHE)
            logits = torch.addmm(bias, queries[rows], columns)
            if skip is not None:
                slot = skip[rows, None]
                logits.scatter_add_(1, slot.clamp(min=0), (slot >= 0).to(logits.dtype) * _MASKED)
            shares = logits.softmax(1)
            totals.append(logits.amax(1) - shares.amax(1).log())
            ctx.shares.append(shares)
        ctx.save_for_backward(queries, keys)
        return torch.cat(totals)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None, None]:
        queries, keys = ctx.saved_tensors
        scale = gradients[0][:, None]
        to_keys = torch.zeros_like(keys)
        for shares, rows in zip(ctx.shares, (queries * scale).split(_ROWS_IN_CACHE), strict=True):
            to_keys.addmm_(shares.T, rows)
        return torch.cat([shares @ keys for shares in ctx.shares]) * scale, to_keys, None, None
