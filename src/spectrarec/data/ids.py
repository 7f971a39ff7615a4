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
        self.ids = ids

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def text(self) -> list[str]:
        return self.ids.cast(pl.String).to_list()

    @cached_property
    def _positions(self) -> dict[str, int]:
        return dict(zip(self.text, range(len(self)), strict=True))

    def find(self, ids: Iterable[Any]) -> Ints:
        """The position of each id, or UNKNOWN."""
        position = self._positions.get
        return np.array([position(id_text(value), UNKNOWN) for value in ids], np.int32)

    def take(self, positions: Ints) -> pl.Series:
        return self.ids[positions]  # `gather` starts the query engine, which a short list feels

    def typed(self, ids: Iterable[Any]) -> pl.Series:
        """The ids in this vocabulary's type if that loses nothing, and as text otherwise."""
        text = pl.Series([id_text(value) for value in ids], dtype=pl.String)
        cast = text.cast(self.ids.dtype, strict=False)
        return cast if cast.cast(pl.String).equals(text) else text
