"""The second stage: a small network that orders each row's candidates by their features.

It scores each candidate, pools the row by those scores, and corrects each score given the pool.
Pooling by score lets weak candidates come and go with little effect on the rest. A network that
had few lists to learn from is mixed with a simple rule.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spectrarec.arrays import Floats, Ints
from spectrarec.jit import compiled
from spectrarec.pipeline.lists import ItemLists, ScoredLists

CLIP = 10  # standard deviations
_TILE = 512  # candidates that pass through a layer together: short loops run at half the speed
_LANES = 16  # a tile is padded to a multiple of this, so that vector loops leave no remainder


class Weights(NamedTuple):
    """For F features and layers of H and N units. Each matrix has its bias as a last column."""

    center: Floats  # [F]
    scale: Floats  # [F]
    first: Floats  # [H, F + 1]
    second: Floats  # [N, H + 1]
    linear: Floats  # [F]: from the features straight to the first score
    head: Floats  # [N]: from the second layer to the first score
    own: Floats  # [N, N + 2]: from the second layer and the first score to the correction layer
    pool: Floats  # [N, N]: from the row's pool to the correction layer
    correction: Floats  # [N]: from the correction layer to the final score
    trust: Floats  # [1]: the share of that score which is kept
    rule: Floats  # [F]: from the features to the rest, which is a simple rule's score


@dataclass(frozen=True, eq=False)
class Ranker:
    feature_names: tuple[str, ...]
    weights: Weights

    def score(self, candidates: ItemLists, features: Floats) -> ScoredLists:
        """The log of each candidate's chance among its row's, from [features, candidates]."""
        return ScoredLists(*candidates, _forward(self.weights, candidates.offsets, features))


@compiled
def _four(values: Floats, row: int, column: int) -> tuple[float, float, float, float]:
    return (
        values[row, column],
        values[row, column + 1],
        values[row, column + 2],
        values[row, column + 3],
    )


@compiled
def _dot(a: tuple[float, ...], b: tuple[float, ...]) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@compiled
def add_product(left: Floats, right: Floats, out: Floats) -> None:
    """out += left @ right, for as many rows of `right` as `left` has columns.

    BLAS would start threads for it, and round differently for each size of batch. Blocks of
    4 by 4 weights stay in registers, which makes this as fast.
    """
    units, inputs = left.shape
    for j in range(0, units - 3, 4):
        o0, o1, o2, o3 = out[j], out[j + 1], out[j + 2], out[j + 3]
        for f in range(0, inputs - 3, 4):
            w0, w1 = _four(left, j, f), _four(left, j + 1, f)
            w2, w3 = _four(left, j + 2, f), _four(left, j + 3, f)
            x0, x1, x2, x3 = right[f], right[f + 1], right[f + 2], right[f + 3]
            for c in range(len(o0)):
                x = x0[c], x1[c], x2[c], x3[c]
                o0[c] += _dot(w0, x)
                o1[c] += _dot(w1, x)
                o2[c] += _dot(w2, x)
                o3[c] += _dot(w3, x)
    for j in range(units // 4 * 4, units):
        for f in range(0, inputs - 3, 4):
            w0, total = _four(left, j, f), out[j]
            x0, x1, x2, x3 = right[f], right[f + 1], right[f + 2], right[f + 3]
            for c in range(len(total)):
                total[c] += _dot(w0, (x0[c], x1[c], x2[c], x3[c]))
    for j in range(units):
        for f in range(inputs // 4 * 4, inputs):
            weight, values, total = left[j, f], right[f], out[j]
            for c in range(len(total)):
                total[c] += weight * values[c]


@compiled
def _table(rows: int, columns: int, ones: int) -> Floats:
    """Zeros, and last some rows of `ones`. Numba's own arrays may start in mid cache line."""
    room = np.zeros((rows + ones) * columns + _LANES, np.float32)
    start = -np.int64(room.ctypes.data) % (4 * _LANES) // 4
    table = room[start : start + (rows + ones) * columns]
    for n in range(rows * columns, len(table)):
        table[n] = 1
    return table.reshape(rows + ones, columns)


@compiled
def _layer(weights: Floats, inputs: Floats, out: Floats) -> Floats:
    """hardswish(weights @ inputs + out), in place."""
    add_product(weights, inputs, out)
    values = out[: len(weights)].reshape(-1)
    for n in range(len(values)):
        values[n] *= min(
            max(values[n] / np.float32(6) + np.float32(0.5), np.float32(0)), np.float32(1)
        )
    return out


@compiled
def _log_softmax(scores: Floats) -> None:
    best, total = np.float32(-np.inf), np.float32(0)
    for score in scores:
        best = max(best, score)
    for score in scores:
        total += np.exp(score - best)
    for n in range(len(scores)):
        scores[n] -= best + np.log(total)


@compiled
def _forward(weights: Weights, offsets: Ints, features: Floats) -> Floats:
    scores, first = np.empty(offsets[-1], np.float32), 0
    for end in range(1, len(offsets)):
        if end == len(offsets) - 1 or offsets[end + 1] - offsets[first] > _TILE:
            start = offsets[first]
            tile = _score_tile(weights, offsets[first : end + 1] - start, features, start)
            for c in range(offsets[end] - start):
                scores[start + c] = tile[c]
            first = end
    return scores


@compiled
def _score_tile(weights: Weights, offsets: Ints, features: Floats, start: int) -> Floats:
    """Whole rows, whose features are from column `start` on.

    Activations are [units, candidates]. A last row of ones meets the biases.
    """
    width, narrow, count = len(features), len(weights.second), offsets[-1]
    columns = (count + _LANES - 1) // _LANES * _LANES
    inputs = _table(width, columns, 1)
    for f in range(width):
        raw, standard = features[f, start : start + count], inputs[f]
        center, scale = weights.center[f], weights.scale[f]
        for c in range(count):
            standard[c] = min(max((raw[c] - center) * scale, np.float32(-CLIP)), np.float32(CLIP))
    wide = _layer(weights.first, inputs, _table(len(weights.first), columns, 1))
    hidden = _layer(weights.second, wide, _table(narrow, columns, 2))

    # The scores are kept below the hidden units, since the correction reads both.
    scores = hidden[narrow : narrow + 1]
    scores[:] = 0
    add_product(weights.linear.reshape(1, -1), inputs, scores)
    add_product(weights.head.reshape(1, -1), hidden, scores)
    pooled = _table(narrow, columns, 0)
    for row in range(len(offsets) - 1):
        _log_softmax(scores[0, offsets[row] : offsets[row + 1]])
        _pool(weights.pool, hidden, offsets[row], offsets[row + 1], pooled)

    add_product(weights.correction.reshape(1, -1), _layer(weights.own, hidden, pooled), scores)
    scores *= weights.trust[0]
    add_product(weights.rule.reshape(1, -1), inputs, scores)
    for row in range(len(offsets) - 1):
        _log_softmax(scores[0, offsets[row] : offsets[row + 1]])
    final: Floats = scores[0]
    return final


@compiled
def _pool(weights: Floats, hidden: Floats, start: int, end: int, out: Floats) -> None:
    """Each of a row's columns of `out` gets weights @ its hidden units' mean, by their chances."""
    narrow = len(weights)
    chances, means = np.exp(hidden[narrow, start:end]), np.empty(narrow, np.float32)
    for j in range(narrow):
        mean, values = np.float32(0), hidden[j, start:end]
        for c in range(len(values)):
            mean += chances[c] * values[c]
        means[j] = mean
    for unit in range(narrow):
        total, columns = np.float32(0), out[unit, start:end]
        for j in range(narrow):
            total += weights[unit, j] * means[j]
        for c in range(len(columns)):
            columns[c] = total
