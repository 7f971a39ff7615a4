"""Users' own ids, and their positions in the model's arrays."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from spectrarec.arrays import Ints

UNKNOWN = -1


def id_text(value: object) -> str:
    """An id as text. pandas turns whole numbers into floats when one of them is missing."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


class Vocabulary:
    """Distinct ids in the type that they were given in. They are matched by their text."""

    def __init__(self, ids: pl.Series) -> None:
        self.ids, self._size = ids, len(ids)

    def __len__(self) -> int:
        return self._size

    @cached_property
    def values(self) -> list[Any]:
        return self.ids.to_list()

    @cached_property
    def text(self) -> list[str]:
        return self.values if self.ids.dtype == pl.String else [*map(str, self.values)]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return dict(zip(self.text, range(len(self)), strict=True))

    def find(self, ids: Iterable[Any]) -> Ints:
        """The position of each id, or UNKNOWN."""
        position = self._positions.get
        return np.array([position(id_text(value), UNKNOWN) for value in ids], np.int32)

    def take(self, positions: Ints) -> pl.Series:
        return take(self.ids, positions)

    def extend(self, other: "Vocabulary") -> "Vocabulary":
        """These ids in their positions, and then the new ones of `other`."""
        new = self.typed(text for text in other.text if text not in self._positions)
        return Vocabulary(pl.concat([self.ids.cast(new.dtype), new], rechunk=True))

    def typed(self, ids: Iterable[Any]) -> pl.Series:
        """The ids in this vocabulary's type if that loses nothing, and as text otherwise."""
        written = [id_text(value) for value in ids]
        text = pl.Series(written, dtype=pl.String)
        if self.ids.dtype == pl.String:
            return text
        try:
            numbers = [*map(int, written)]
            return (
                pl.Series(numbers, dtype=self.ids.dtype)
                if [*map(str, numbers)] == written
                else text
            )
        except (ValueError, TypeError, OverflowError):  # not numbers, or too large for the type
            return text


def take(values: pl.Series, positions: Ints) -> pl.Series:
    # Polars takes this form of index five times as fast as any other, for a short list.
    return values[pl.Series(positions.astype(np.uint32))]
