"""Products with a normalised user-item graph: where a graph model spends its time."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

from spectrarec.arrays import Floats, rows_of

_TINY = 1e-12


class Sparse:
    """A sparse matrix that multiplies through `embedding_bag`, on CPU and GPU.

    On a CPU that is four times as fast as torch's own sparse product.
    """

    def __init__(self, matrix: csr_array, device: torch.device) -> None:
        self._columns = torch.as_tensor(matrix.indices, dtype=torch.int32, device=device)
        self._offsets = torch.as_tensor(matrix.indptr, dtype=torch.int32, device=device)
        self._values = torch.as_tensor(matrix.data, device=device)

    def __matmul__(self, dense: Tensor) -> Tensor:
        return functional.embedding_bag(
            self._columns,
            dense.detach().contiguous(),
            self._offsets,
            mode="sum",
            per_sample_weights=self._values.to(dense.dtype),
            include_last_offset=True,
        )


def inverse_root(degrees: np.ndarray) -> Floats:
    scale: Floats = (1 / np.sqrt(np.maximum(degrees, 1))).astype(np.float32)
    return scale


def normalized(edges: csr_array) -> csr_array:
    """Users by items, each edge divided by the roots of the degrees of its two ends."""
    user_scale, item_scale = inverse_root(edges.sum(axis=1)), inverse_root(edges.sum(axis=0))
    values = edges.data * user_scale[rows_of(np.diff(edges.indptr))] * item_scale[edges.indices]
    return csr_array((values, edges.indices, edges.indptr), edges.shape)


class Graph(Sparse):
    """The symmetrically normalised adjacency of users, then items."""

    def __init__(self, edges: csr_array, device: torch.device) -> None:
        self.item_degrees = np.bincount(edges.indices, minlength=edges.shape[1])
        of_users = normalized(edges)
        of_items = of_users.T.tocsr()
        parts = (
            np.concatenate([of_users.data, of_items.data]),
            np.concatenate([of_users.indices + edges.shape[0], of_items.indices]),
            np.concatenate([of_users.indptr, of_items.indptr[1:] + edges.nnz]),
        )
        super().__init__(csr_array(parts, (sum(edges.shape),) * 2), device)

    def multiply(self, dense: Tensor) -> Tensor:
        """A product that gradients pass through."""
        return self.propagate(dense, (0, 1))

    def propagate(
        self,
        start: Tensor,
        weights: Sequence[float],
        *,
        unit_rows: bool = False,
        nodes: Tensor | None = None,
    ) -> Tensor:
        """The weighted sum of `start` and its successive products, for distinct `nodes` or all.

        With `unit_rows`, each product's rows are scaled to length 1; zero rows stay zero.
        """
        result: Tensor = _Propagation.apply(start, self, weights, unit_rows, nodes)  # type: ignore[no-untyped-call]
        return result

    def layers(
        self, start: Tensor, count: int, unit_rows: bool
    ) -> Iterator[tuple[Tensor, Tensor | None]]:
        """Each successive product, and the factors by which its rows were scaled."""
        for _ in range(count):
            start, scale = self @ start, None
            if unit_rows:
                scale = start.norm(dim=1, keepdim=True).clamp_(min=_TINY).reciprocal_()
                start.mul_(scale)
            yield start, scale


class _Propagation(torch.autograd.Function):
    """All layers as one step, in place. The graph is symmetric, so it is its own transpose."""

    @staticmethod
    def forward(
        ctx: Any,
        start: Tensor,
        graph: Graph,
        weights: Sequence[float],
        unit_rows: bool,
        nodes: Tensor | None,
    ) -> Tensor:
        def wanted(layer: Tensor) -> Tensor:
            return layer if nodes is None else layer.index_select(0, nodes)

        total, kept = wanted(start) * weights[0], []
        layers = graph.layers(start, len(weights) - 1, unit_rows)
        for weight, (layer, scale) in zip(weights[1:], layers, strict=True):
            total.add_(wanted(layer), alpha=weight)
            kept.append((layer, scale) if unit_rows and ctx.needs_input_grad[0] else None)
        ctx.parts = graph, weights, nodes, kept, start.shape
        return total

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        graph, weights, nodes, kept, shape = ctx.parts
        direct = gradients[0].contiguous()

        def plus_direct(flow: Tensor, weight: float) -> Tensor:
            if nodes is None:
                return flow.add_(direct, alpha=weight)
            return flow.index_add_(0, nodes, direct if weight == 1 else direct * weight)

        flow = direct.new_zeros(shape)
        for weight, scaling in zip(weights[:0:-1], reversed(kept), strict=True):
            flow = plus_direct(flow, weight)
            if scaling:
                layer, scale = scaling
                along = torch.linalg.vecdot(layer, flow)[:, None]
                flow.addcmul_(layer, along, value=-1).mul_(scale)
            flow = graph @ flow
        return plus_direct(flow, weights[0]), None, None, None, None
