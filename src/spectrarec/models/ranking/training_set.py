"""The ranker's training data: lists of candidates, with the held-out purchases as labels.

Each list is a sample of one size from a user's candidates, so that a batch is one dense block.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from torch import Tensor

from spectrarec.arrays import Floats, Ints, Mask
from spectrarec.data.histories import among
from spectrarec.jit import compiled
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.lists import ItemLists

_MOST_LABELS = 5  # a list weighs as its labels, up to this many
_LABEL_SHARE = 4  # one entry in this many is reserved for labels
_LEAST_RATE = 0.2  # of sampling one stratum, relative to the other
_PADDING = -1e4  # a log count that gives an entry no weight in a softmax


@dataclass(frozen=True, eq=False)
class TrainingSet:
    users: Tensor  # [lists]
    features: Tensor  # [lists, size, features], in half precision; NaN where a source is absent
    labels: Tensor  # [lists, size]: each candidate's weight in the loss
    log_count: Tensor  # [lists, size]: the log of how many candidates each stands for

    @classmethod
    def sample(
        cls,
        context: Context,
        candidates: ItemLists,
        features: Floats,
        columns: Ints,
        purchases: ItemLists,
        discovery: Mask,
        size: int,
        rng: np.random.Generator,
    ) -> Self:
        """A list for each row that has one of its `purchases` among its candidates.

        Feature f is row `columns[f]` of `features`, or is absent if that is -1. A row marked in
        `discovery` keeps only the candidates that its user has not touched.
        """
        marks = context.marks
        bought = among(*candidates, *purchases, marks)
        touched = among(*candidates, context.history.offsets, context.history.item, marks)
        # The kind of candidate that is rarely bought, touched or untouched, is sampled thinly.
        density = (np.bincount(touched, bought, 2) + 1) / (np.bincount(touched, minlength=2) + 1)
        rates = np.maximum(np.sqrt(density / density.max()), _LEAST_RATE)
        chosen, labels, log_count = _sample(
            candidates.offsets, bought, touched, discovery, rates, size, rng.random(len(bought))
        )
        kept = labels.any(1)
        table = torch.from_numpy(_gather(features, columns, chosen[kept])).half()
        users, *weights = (torch.from_numpy(a[kept]) for a in (context.users, labels, log_count))
        return cls(users, table, *weights)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*(torch.cat([getattr(part, f.name) for part in parts]) for f in fields(cls)))

    def with_room(self, lists: int) -> Self:
        """An unfilled set of so many such lists. Its pages take no memory until they are filled."""
        columns = (getattr(self, f.name) for f in fields(self))
        return type(self)(*(column.new_empty(lists, *column.shape[1:]) for column in columns))

    def filled(self, start: int, parts: Iterable[Self]) -> Self:
        """Its first `start` lists and then the parts, which are written into it."""
        for part in parts:
            for f in fields(self):
                getattr(self, f.name)[start : start + len(part)] = getattr(part, f.name)
            start += len(part)
        return type(self)(*(getattr(self, f.name)[:start] for f in fields(self)))

    def __len__(self) -> int:
        return len(self.users)

    def take(self, lists: Ints, device: torch.device) -> Self:
        index = torch.from_numpy(lists)
        return type(self)(
            *(getattr(self, f.name).index_select(0, index).to(device) for f in fields(self))
        )

    @property
    def real(self) -> Tensor:
        """[lists, size]: false for the padding of a short list."""
        return self.log_count > _PADDING


@compiled
def _quotas(counts: Ints, rates: Floats, size: int) -> Ints:
    """How many to draw of the [touched, bought] `counts` of candidates, for `size` in all."""
    untouched, touched = counts[0, 0] + counts[0, 1], counts[1, 0] + counts[1, 1]
    share = rates[1] * touched / (rates[0] * untouched + rates[1] * touched)
    of_touched = min(max(min(max(int(share * size), 2), size - 2), size - untouched), touched)
    strata = (untouched, min(size - of_touched, untouched)), (touched, of_touched)
    labels, quotas = counts[0, 1] + counts[1, 1], np.zeros((2, 2), np.int64)
    for stratum, (total, drawn) in enumerate(strata):
        reserved = -(-counts[stratum, 1] * min(size // _LABEL_SHARE, labels) // labels)
        proportional = counts[stratum, 1] * drawn // max(total, 1)
        quotas[stratum, 1] = min(max(reserved, proportional), drawn)
        quotas[stratum, 0] = drawn - quotas[stratum, 1]
    return quotas


@compiled
def _sample(
    offsets: Ints,
    bought: Mask,
    touched: Mask,
    discovery: Mask,
    rates: Floats,
    size: int,
    draws: Floats,
) -> tuple[Ints, Floats, Floats]:
    """Each [rows, size]: the chosen candidates, their weights as labels, and their log counts.

    The sample is stratified by `touched`, at the relative `rates`. Labels are drawn first, yet
    count like the rest of their stratum: otherwise the softmax would be biased.
    """
    shape = len(offsets) - 1, size
    chosen, labels = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
    log_count = np.full(shape, _PADDING, np.float32)
    for row in range(len(chosen)):
        left = np.zeros((2, 2), np.int64)  # [touched, bought]
        for c in range(offsets[row], offsets[row + 1]):
            left[int(touched[c]), int(bought[c])] += not (touched[c] and discovery[row])
        if not left[0, 1] + left[1, 1]:
            continue
        wanted, filled = _quotas(left, rates, size), 0
        weight = min(left[0, 1] + left[1, 1], _MOST_LABELS) / (wanted[0, 1] + wanted[1, 1])
        stands_for = [(left[s, 0] + left[s, 1]) / (wanted[s, 0] + wanted[s, 1]) for s in range(2)]
        for c in range(offsets[row], offsets[row + 1]):  # Knuth's selection sampling
            stratum, label = int(touched[c]), int(bought[c])
            if wanted[stratum, label] and draws[c] * left[stratum, label] < wanted[stratum, label]:
                chosen[row, filled], labels[row, filled] = c, label * weight
                log_count[row, filled] = np.log(stands_for[stratum])
                wanted[stratum, label] -= 1
                filled += 1
            left[stratum, label] -= 1
    return chosen, labels, log_count


@compiled
def _gather(features: Floats, columns: Ints, chosen: Ints) -> Floats:
    out = np.empty((len(chosen), chosen.shape[1], len(columns)), np.float32)
    for row in range(len(chosen)):
        for f, column in enumerate(columns):
            for entry, c in enumerate(chosen[row]):
                out[row, entry, f] = features[column, c] if column >= 0 else np.nan
    return out
