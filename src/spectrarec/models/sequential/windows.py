"""Stretches of users' events as padded tables: the encoder's only input."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from spectrarec.arrays import Ints, Mask
from spectrarec.data.histories import SECOND, Histories
from spectrarec.models.sequential.options import SequenceOptions

AGE_BUCKETS = 16  # of threefold steps, from no time at all to about half a year


@dataclass(frozen=True, eq=False)
class Windows:
    """Windows by positions. Padding repeats a real event, and `real` tells the two apart."""

    item: Ints
    behavior: Ints
    time: Ints
    real: Mask
    last: Ints  # the position of each window's newest event

    @classmethod
    def before(
        cls, history: Histories, ends: Ints, lengths: Ints, options: SequenceOptions, size: int
    ) -> Self:
        """The `lengths` events that precede each flat position in `ends`, padded to the longest.

        A causal encoder is padded on the right. Any other is given the last positions of its
        `size`, since the zeros before them add nothing to a spectrum. A band filter is a matrix
        over the whole window, so it is given all positions.
        """
        width = size if options.only_band is not None else int(lengths.max(initial=1))
        first = np.zeros_like(lengths) if options.causal else width - lengths
        step = np.arange(width) - first[:, None]
        real = (step >= 0) & (step < lengths[:, None])
        events = (ends - lengths)[:, None] + np.minimum(np.maximum(step, 0), lengths[:, None] - 1)
        item, behavior, time = (
            column[events] if len(column) else np.zeros_like(events)
            for column in (history.item, history.behavior, history.time)
        )
        return cls(item, behavior, time, real, np.maximum(first + lengths - 1, 0))

    @classmethod
    def newest(cls, history: Histories, options: SequenceOptions, size: int) -> Self:
        lengths = np.minimum(history.lengths, size)
        return cls.before(history, history.offsets[1:], lengths, options, size)

    def seen_from(self, window: Ints, position: Ints) -> tuple[Mask, Ints, Ints]:
        """Looking back from some positions: which events show, how far back, and how old."""
        distance = position[:, None] - np.arange(self.real.shape[1])
        seconds = np.maximum(self.time[window, position][:, None] - self.time[window], 0) / SECOND
        age = np.minimum(np.log1p(seconds, dtype=np.float32) / np.log(3), AGE_BUCKETS - 1)
        return self.real[window] & (distance >= 0), np.maximum(distance, 0), age.astype(np.int64)


def lookup(table: Tensor, index: np.ndarray) -> Tensor:
    """`table[index]`, with a gradient that is summed in a fixed order."""
    flat = torch.as_tensor(index.ravel(), dtype=torch.int64, device=table.device)
    return table.index_select(0, flat).view(*index.shape, *table.shape[1:])
