"""Products with a normalised user-item graph: where a graph model spends its time."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.sparse import block_array, csr_array
from torch import Tensor
from torch.nn import functional

from spectrarec.arrays import Floats, Ints, inverse_root, rows_of

_TINY = 1e-12
_FEW_NODES = 0.2  # below this share, cutting rows out of a graph costs less than it saves


class Sparse:
    """A sparse matrix that multiplies through `embedding_bag`, on CPU and GPU.

    On a CPU that is four times as fast as torch's own sparse product.
    """

    def __init__(self, matrix: csr_array, device: torch.device | str) -> None:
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


class Matrix(Sparse):
    """Any sparse matrix, in products that gradients pass through."""

    def __init__(self, matrix: csr_array, device: torch.device | str) -> None:
        super().__init__(matrix, device)
        self.matrix = matrix

    @cached_property
    def transposed(self) -> Sparse:
        return Sparse(self.matrix.T.tocsr(), self._values.device)

    def multiply(self, dense: Tensor) -> Tensor:
        product: Tensor = _Product.apply(dense, self)
        return product

    def propagate(
        self,
        start: Tensor,
        weights: Sequence[float],
        *,
        unit_rows: bool = False,
        nodes: Ints | None = None,
    ) -> Tensor:
        """The weighted sum of `start` and its successive products, for distinct `nodes` or all.

        With `unit_rows`, each product's rows are scaled to length 1; zero rows stay zero.
        """
        result: Tensor = _Propagation.apply(start, self, weights, unit_rows, nodes)
        return result


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dense: Tensor, matrix: Matrix) -> Tensor:
        ctx.matrix = matrix
        return matrix @ dense

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix.transposed @ gradients[0], None


def over_rows(matrix: csr_array, totals: Floats) -> csr_array:
    """Each row divided by its total, which is a count."""
    return csr_array(matrix.multiply(1 / np.maximum(totals, 1)[:, None]))


def neighbor_means(edges: csr_array, device: torch.device | str) -> Matrix:
    """The adjacency of users, then items, with rows that sum to 1."""
    adjacency = block_array([[None, edges], [edges.T, None]], format="csr")
    return Matrix(over_rows(adjacency, adjacency.sum(1)), device)


class Graph(Matrix):
    """The symmetrically normalised adjacency of users, then items."""

    def __init__(self, edges: csr_array, device: torch.device | str) -> None:
        self.item_degrees = np.bincount(edges.indices, minlength=edges.shape[1])
        of_users = _normalized(edges)
        of_items = of_users.T.tocsr()
        parts = (
            np.concatenate([of_users.data, of_items.data]),
            np.concatenate([of_users.indices + edges.shape[0], of_items.indices]),
            np.concatenate([of_users.indptr, of_items.indptr[1:] + edges.nnz]),
        )
        super().__init__(csr_array(parts, (sum(edges.shape),) * 2), device)
        self.transposed = copy(self)  # it is symmetric, so the two share their tensors


def _normalized(edges: csr_array) -> csr_array:
    """[users, items]: each edge divided by the roots of the degrees of its two ends."""
    user_scale, item_scale = inverse_root(edges.sum(axis=1)), inverse_root(edges.sum(axis=0))
    values = edges.data * user_scale[rows_of(np.diff(edges.indptr))] * item_scale[edges.indices]
    return csr_array((values, edges.indices, edges.indptr), edges.shape)


def layers(
    start: Tensor, matrices: Sequence[Sparse], unit_rows: bool
) -> Iterator[tuple[Tensor, Tensor | None]]:
    """Each successive product, and the factors by which its rows were scaled."""
    for matrix in matrices:
        start, scale = matrix @ start, None
        if unit_rows:
            scale = start.norm(dim=1, keepdim=True).clamp_(min=_TINY).reciprocal_()
            start.mul_(scale)
        yield start, scale


def rows_at(table: Tensor, nodes: Ints | None) -> Tensor:
    if nodes is None:
        return table
    return table.index_select(0, torch.as_tensor(nodes, device=table.device))


def weighted_rows(table: Tensor, rows: Ints, offsets: Ints, weights: Floats) -> Tensor:
    """Sum the weighted `rows` of the table between each offset and the next."""
    matrix = csr_array((weights, rows, offsets), (len(offsets) - 1, len(table)))
    return Sparse(matrix, table.device) @ table


class _Propagation(torch.autograd.Function):
    """All layers as one step, in place."""

    @staticmethod
    def forward(
        ctx: Any,
        start: Tensor,
        graph: Matrix,
        weights: Sequence[float],
        unit_rows: bool,
        nodes: Ints | None,
    ) -> Tensor:
        there: list[Sparse] = [graph] * (len(weights) - 1)
        back = [graph.transposed] * len(there)
        if there and nodes is not None and len(nodes) < _FEW_NODES * len(start):
            # Nothing reads the last layer's other rows.
            rows = graph.matrix[nodes]
            there[-1], back[-1] = Sparse(rows, start.device), Sparse(rows.T.tocsr(), start.device)
        total, steps = rows_at(start, nodes) * weights[0], []
        made = layers(start, there, unit_rows)
        for weight, matrix, (layer, scale) in zip(weights[1:], back, made, strict=True):
            is_whole = matrix is graph.transposed
            total.add_(rows_at(layer, nodes) if is_whole else layer, alpha=weight)
            if ctx.needs_input_grad[0]:
                steps.append((weight, matrix, is_whole, layer if unit_rows else None, scale))
        ctx.parts = weights[0], nodes, steps, start.shape
        return total

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        first_weight, nodes, steps, shape = ctx.parts
        direct = gradients[0].contiguous()

        def plus_direct(flow: Tensor | None, weight: float) -> Tensor:
            flow = direct.new_zeros(shape) if flow is None else flow
            if nodes is None:
                return flow.add_(direct, alpha=weight)
            index = torch.as_tensor(nodes, device=direct.device)
            return flow.index_add_(0, index, direct if weight == 1 else direct * weight)

        flow = None
        for weight, matrix, is_whole, layer, scale in reversed(steps):
            flow = plus_direct(flow, weight) if is_whole else direct * weight
            if layer is not None:
                along = torch.linalg.vecdot(layer, flow)[:, None]
                flow.addcmul_(layer, along, value=-1).mul_(scale)
            flow = matrix @ flow
        return plus_direct(flow, first_weight), None, None, None, None


def layer_mean(layers: int) -> list[float]:
    return [1 / (layers + 1)] * (layers + 1)
