"""The ranker's training data: lists of candidates, with the hidden purchases marked."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from spectrarec.arrays import Floats, Ints, Mask, offsets_of, rows_of, spans

_MOST_LABELS = 5  # a list weighs as its labels, up to this many
_LEAST_KEPT = 0.2


@dataclass(frozen=True, eq=False)
class Lessons:
    users: Ints  # per list
    lengths: Ints  # per list
    features: Floats  # candidates by features, in half precision; NaN where a source is absent
    bought: Mask  # per candidate
    touched: Mask  # per candidate

    @classmethod
    def joined(cls, parts: "Sequence[Lessons]") -> Self:
        names = ("users", "lengths", "features", "bought", "touched")
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def __len__(self) -> int:
        return len(self.users)

    @cached_property
    def offsets(self) -> Ints:
        return offsets_of(self.lengths)

    @cached_property
    def row(self) -> Ints:
        return rows_of(self.lengths)

    @cached_property
    def labels(self) -> Ints:
        return np.bincount(self.row[self.bought], minlength=len(self))

    @cached_property
    def keep_rates(self) -> Floats:
        """For untouched and touched candidates: the kind that is rarely bought is thinned."""
        density = np.array(
            [
                (self.bought[self.touched == kind].sum() + 1) / ((self.touched == kind).sum() + 1)
                for kind in (0, 1)
            ]
        )
        rates: Floats = np.maximum(np.sqrt(density / density.max()), _LEAST_KEPT).astype(np.float32)
        return rates

    def label_weights(self) -> Floats:
        """Per candidate; they sum to 1."""
        weights = self.bought * np.minimum(1, _MOST_LABELS / np.maximum(self.labels, 1))[self.row]
        shares: Floats = (weights / weights.sum()).astype(np.float32)
        return shares

    def take(self, lists: Ints, keep: Mask | None = None) -> Self:
        """Some lists, and of all their candidates in turn, those marked in `keep`."""
        lengths = self.lengths[lists]
        candidates = spans(self.offsets[lists], lengths)
        if keep is not None:
            candidates = candidates[keep]
            lengths = np.bincount(rows_of(lengths)[keep], minlength=len(lists))
        features = self.features.take(candidates, axis=0)
        return type(self)(
            self.users[lists], lengths, features, self.bought[candidates], self.touched[candidates]
        )

    def thinned(self, lists: Ints, rng: np.random.Generator) -> tuple[Self, Floats]:
        """A sample of the lists' candidates, and the log of how many each stands for."""
        candidates = spans(self.offsets[lists], self.lengths[lists])
        rate = self.keep_rates[self.touched[candidates].view(np.uint8)]
        # A label is always kept, yet corrected like its kind: otherwise the softmax is biased.
        keep = (rng.random(len(rate), np.float32) < rate) | self.bought[candidates]
        return self.take(lists, keep), -np.log(rate[keep])
