"""A column as its distinct values and a code per row. Cleaning then touches each value once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from spectrarec.arrays import Ints, Mask
from spectrarec.errors import InputError

_NOT_AN_ID = ["", "(not set)"]


@dataclass(frozen=True, eq=False)
class Coded:
    values: pl.Series  # distinct text, in order
    codes: Ints  # -1 for a missing value

    @classmethod
    def of(cls, column: pl.Series, clean: Callable[[pl.Series], pl.Series]) -> Self:
        """`clean` maps distinct text to what it stands for, or to null."""
        categories = pl.Categories.random()
        encoded = column.cast(pl.String).cast(pl.Categorical(categories))
        cleaned = clean(categories.to_series())
        values = cleaned.drop_nulls().unique().sort()
        recode = np.append(
            (cleaned.rank("dense").fill_null(0)).to_numpy().astype(np.int32) - 1, np.int32(-1)
        )
        return cls(values, recode.take(encoded.to_physical().fill_null(len(cleaned)).to_numpy()))

    @property
    def missing(self) -> Mask:
        return self.codes < 0

    def equal_to(self, value: str) -> Mask:
        index = self.values.index_of(value)
        return np.zeros(len(self.codes), bool) if index is None else self.codes == index


def clean_ids(text: pl.Series) -> pl.Series:
    """Ids stay as written, but for the spaces around them."""
    rounded = text.filter(text.str.contains(r"^\d[.,]\d{1,5}E\+\d\d$"))
    if len(rounded):
        raise InputError(
            f"Ids such as {rounded[0]!r} were rounded by a spreadsheet, so different ids may now "
            "look alike. Export the file again with that column formatted as text."
        )
    return text.str.strip_chars().replace(_NOT_AN_ID, None)


def exact_ids(column: pl.Series) -> pl.Series:
    """Integers, or else text. Floats are integers that pandas widened for a missing value."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
        limit = 2**53 if column.dtype == pl.Float64 else 2**24
        inexact = column.filter((column != column.floor()) | (column.abs() > limit))
        if len(inexact):
            raise InputError(
                f"The ids in {column.name!r} are floating-point numbers, such as {inexact[0]!r}, "
                "which may have lost digits. Store them as text or as integers."
            )
        return column.cast(pl.Int64)
    return column if column.dtype.is_integer() else column.cast(pl.String)
