"""A column as its distinct values and a code per row. Cleaning then touches each value once."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from spectrarec.arrays import Ints, Mask
from spectrarec.errors import DataWarning, InputError

_NOT_AN_ID = ["", "(not set)"]


@dataclass(frozen=True, eq=False)
class Coded:
    values: pl.Series  # distinct text, in order
    codes: Ints  # -1 for a missing value

    @classmethod
    def of(cls, column: pl.Series, clean: Callable[[pl.Series], pl.Series]) -> Self:
        """`clean` maps distinct text to what it stands for, or to null."""
        found, codes = _number_codes(column) or _text_codes(column)
        cleaned = clean(found)
        # The last slot is for missing values.
        recode = np.append(cleaned.rank("dense").fill_null(0).to_numpy(), 0).astype(np.int32) - 1
        return cls(cleaned.drop_nulls().unique().sort(), recode.take(codes))

    @property
    def missing(self) -> Mask:
        return self.codes < 0


def _text_codes(column: pl.Series) -> tuple[pl.Series, Ints]:
    categories = pl.Categories.random()
    encoded = column.cast(pl.String).cast(pl.Categorical(categories))
    found = categories.to_series()
    return found, encoded.to_physical().fill_null(len(found)).to_numpy()


def _number_codes(column: pl.Series) -> tuple[pl.Series, Ints] | None:
    """Most ids are plain counting numbers, which index a table and need no hashing."""
    if not len(column) or column.head(100).cast(pl.UInt32, strict=False).null_count():
        return None
    numbers = column.cast(pl.UInt32, strict=False)
    if numbers.null_count() or (values := numbers.to_numpy()).max() > 4 * len(column):
        return None
    counts = np.bincount(values)
    present = np.flatnonzero(counts)
    found = pl.Series(present).cast(pl.String)
    # Any other spelling of a number, such as 007 or +7, is longer.
    plain_length = counts[present] @ found.str.len_bytes().to_numpy()
    if column.dtype == pl.String and plain_length != column.str.len_bytes().cast(pl.Int64).sum():
        return None
    return found, (np.cumsum(counts > 0, dtype=np.int32) - 1).take(values)


def clean_ids(text: pl.Series) -> pl.Series:
    """Ids stay as written, but for the spaces around them."""
    rounded = text.filter(text.str.contains(r"^\d[.,]\d{1,5}E\+\d\d$"))
    if len(rounded):
        raise InputError(
            f"Ids such as {rounded[0]!r} were rounded by a spreadsheet, so different ids may now "
            "look alike. Export the file again with that column formatted as text."
        )
    odd = text.filter(text.str.contains(r"^(NULL|null|\\N|\d+\.0)$"))
    if len(odd):
        message = (
            f"Ids such as {odd[0]!r} are kept as written. If they stand for a missing id or a "
            "whole number, export the file again with that column as text."
        )
        warnings.warn(message, DataWarning, stacklevel=2)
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
