"""A low-rank filter of the user-item graph: similarity that reaches beyond shared users."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from spectrarec.arrays import Floats, Ints
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Events
from spectrarec.data.shards import added_up, by_shard, on_workers, summed, worker_count
from spectrarec.jit import compiled, prefetch
from spectrarec.models.contract import Change, State
from spectrarec.models.similarity.term_index import TermIndex
from spectrarec.models.similarity.weights import (
    NEWEST_EVENTS,
    DecayOptions,
    event_weight,
    interest,
    item_degrees,
    normalized_edges,
)
from spectrarec.models.vectors import ItemVectors, VectorRecommender
from spectrarec.options import option
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.lists import ScoredLists
from spectrarec.threads import one_blas_thread, parallel_map

_ITERATIONS = 4
_FEW = 3  # events
_COLUMNS_PER_BLOCK = 32


class SVDOptions(DecayOptions):
    dim: int = option(
        128, "The number of singular vectors.", ge=1, le=4_096, tune=(32, 64, 128, 256)
    )


class SVD(VectorRecommender[SVDOptions]):
    """The leading singular vectors of the degree-normalised graph of all behaviours."""

    name = "svd"
    options_type = SVDOptions

    def index(self, log: EventLog) -> None:
        degrees = summed(log, item_degrees, _all_interest)
        edges = [*by_shard(log, _edges, degrees, on_disk=True)]
        # A worker adds up its own shards, since each round sends all vectors there and back.
        count = min(worker_count(log), len(edges))
        tasks = [edges[number::count] for number in range(count)]

        def smoothed(vectors: Floats, times: int) -> Floats:
            for _ in range(times):
                vectors = added_up(on_workers(log, partial(_smoothed, vectors), tasks))
            return vectors

        # Subspace iteration, from a fixed start.
        rng = np.random.default_rng(0)
        basis: Floats = rng.standard_normal((len(log.items), self.options.dim), np.float32)
        for _ in range(_ITERATIONS):
            basis = _orthonormal(smoothed(basis, 2))
        found = ItemVectors(smoothed(basis, 1))
        if log.catalogue is not None:
            found = _with_content(log, found)
        # Longer vectors for items that sell, so that a dot product leans towards them.
        scale = ((1 + log.buyers) ** 0.1 / found.lengths).astype(np.float32)
        self.restore(log, {"items": found.rows * scale[:, None]})

    def carry_over(self, change: Change) -> None:
        if change.recount:
            return self.index(change.log)
        log, known = change.log, len(self.items.rows)
        rows = np.pad(self.items.rows, ((0, len(log.items) - known), (0, 0)))
        if log.catalogue is not None and known < len(rows):
            like = _with_content(log, ItemVectors(rows))
            rows[known:] = (like.rows / like.lengths[:, None])[known:]
        return self.restore(log, {"items": rows})

    def state(self) -> State:
        return {"items": self.items.rows}

    def restore(self, log: EventLog, state: State) -> None:
        self._log, self.items = log, ItemVectors(state["items"])
        self._feature_names = (
            *super().feature_names,
            *(f"cosine.{behavior}" for behavior in log.behaviors),
            *(["latest_cosine"] if log.timed else []),
        )

    def user_vectors(self, context: Context) -> Floats:
        return self.feature_vectors(context)[:, 0]

    def feature_vectors(self, context: Context) -> Floats:
        log = self.log
        return _profiles(
            context.events,
            context.moments_after,
            len(log.behaviors),
            log.timed,
            self.options.decay,
            self.items.rows,
        )

    @property
    def feature_names(self) -> Sequence[str]:
        return self._feature_names


def _with_content(log: EventLog, found: ItemVectors) -> ItemVectors:
    """The fewer events an item has, the more it takes after the items that are described alike."""
    own, trust = found.rows / found.lengths[:, None], log.item_events / (log.item_events + _FEW)
    like = ItemVectors(TermIndex.of(log).smoothed(own, np.minimum(log.item_events, 1)))
    return ItemVectors(own * trust[:, None] + like.rows * ((1 - trust) / like.lengths)[:, None])


def _all_interest(shard: EventLog) -> ScoredLists:
    return interest(shard, len(shard))


def _edges(shard: EventLog, degrees: Floats) -> ScoredLists:
    return normalized_edges(_all_interest(shard), degrees)


def _smoothed(vectors: Floats, shards: list[ScoredLists]) -> Floats:
    """[items, dim]: from the items to the shards' users, and back."""
    out = np.empty_like(vectors)

    def fill(start: int) -> None:
        block = vectors[:, start : start + _COLUMNS_PER_BLOCK].copy()
        total = np.zeros_like(block)
        for edges in shards:
            _add_round_trip(edges, block, total)
        out[:, start : start + _COLUMNS_PER_BLOCK] = total

    parallel_map(fill, range(0, vectors.shape[1], _COLUMNS_PER_BLOCK))
    return out


@compiled
def _add_round_trip(edges: ScoredLists, vectors: Floats, out: Floats) -> None:
    """out += edges.T @ edges @ vectors, without holding the users' vectors."""
    dim = vectors.shape[1]
    user = np.empty(dim, np.float32)
    for row in range(len(edges.offsets) - 1):
        user[:] = 0
        for entry in range(edges.offsets[row], edges.offsets[row + 1]):
            ahead = edges.item[min(entry + 8, len(edges.item) - 1)] * dim
            for d in range(0, dim, 16):
                prefetch(vectors, ahead + d)
                prefetch(out, ahead + d)
            vector, weight = vectors[edges.item[entry]], edges.score[entry]
            for d in range(dim):
                user[d] += weight * vector[d]
        for entry in range(edges.offsets[row], edges.offsets[row + 1]):
            total, weight = out[edges.item[entry]], edges.score[entry]
            for d in range(dim):
                total[d] += weight * user[d]


def _orthonormal(columns: Floats) -> Floats:
    """Through the small Gram matrix, which is faster than QR and tolerates dependent columns."""
    with one_blas_thread():  # BLAS's threads would spin on after so small a product
        values, vectors = np.linalg.eigh((columns.T @ columns).astype(np.float64))
        kept = values > 1e-6 * values.max()
        scale = kept / np.sqrt(np.where(kept, values, 1))
        basis: Floats = columns @ (vectors * scale).astype(np.float32)
    return basis


@compiled
def _profiles(
    events: Events, moments_after: Ints, behaviors: int, timed: bool, decay: float, items: Floats
) -> Floats:
    """[rows, vectors, dim]: item vectors summed over all events, each behaviour, the latest."""
    dim = items.shape[1]
    out = np.zeros((len(events.offsets) - 1, 1 + behaviors + timed, dim), np.float32)
    for row in range(len(out)):
        end = events.offsets[row + 1]
        for e in range(max(events.offsets[row], end - NEWEST_EVENTS), end):
            item, behavior = events.item[e], events.behavior[e]
            weight = event_weight(behavior, moments_after[e], behaviors - 1, decay)
            for d in range(dim):
                out[row, 0, d] += weight * items[item, d]
            for d in range(dim):
                out[row, 1 + behavior, d] += items[item, d]
            if timed:
                weight = np.float32(1 / (1 + moments_after[e]) ** 2)
                for d in range(dim):
                    out[row, -1, d] += weight * items[item, d]
    return out
