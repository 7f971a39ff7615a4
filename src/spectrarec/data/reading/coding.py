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
_ROUNDED = r"^\d[.,]\d{1,5}E\+\d\d$"
_MISPRINTED = r"^(NULL|null|\\N|\d+\.0)$"


@dataclass(frozen=True, eq=False)
class Coded:
    values: pl.Series  # distinct text, in order
    codes: Ints  # -1 for a missing value

    @classmethod
    def of(cls, column: pl.Series, clean: Callable[[pl.Series], pl.Series]) -> Self:
        """`clean` maps distinct text to what it stands for, or to null."""
        found, codes = _distinct(column)
        cleaned = clean(found.cast(pl.String).fill_null(""))
        recode = cleaned.rank("dense").fill_null(0).to_numpy().astype(np.int32) - 1
        return cls(cleaned.drop_nulls().unique().sort(), recode.take(codes))

    @property
    def missing(self) -> Mask:
        return self.codes < 0


def _distinct(column: pl.Series, attempt: int = 0) -> tuple[pl.Series, Ints]:
    """The distinct values and each row's place among them, faster than a Categorical.

    Values are hashed to slots, and one wins each slot. Those that lost try again.
    """
    slots = 1 << (len(column) // (1 if attempt else 16)).bit_length()  # small, to stay in the cache
    slot = column.hash(attempt).to_numpy().view(np.int64) & (slots - 1)
    winner = np.full(slots, -1, np.int32)
    winner[slot] = np.arange(len(column), dtype=np.int32)
    found = column.gather(winner[winner >= 0]).rechunk()
    codes = (np.cumsum(winner >= 0, dtype=np.int32) - 1).take(slot)
    lost = found.gather(codes).ne_missing(column).arg_true()
    if lost.is_empty():
        return found, codes
    more, places = _distinct(column.gather(lost), attempt + 1)
    codes[lost.to_numpy()] = len(found) + places
    return pl.concat([found, more]), codes


def clean_ids(text: pl.Series) -> pl.Series:
    """Ids stay as written, but for the spaces around them."""
    if (odd := text.str.contains(f"{_ROUNDED}|{_MISPRINTED}")).any():
        _complain(text.filter(odd))
    return text.str.strip_chars().replace(_NOT_AN_ID, None)


def _complain(odd: pl.Series) -> None:
    if len(rounded := odd.filter(odd.str.contains(_ROUNDED))):
        raise InputError(
            f"Ids such as {rounded[0]!r} were rounded by a spreadsheet, so different ids may now "
            "look alike. Export the file again with that column formatted as text."
        )
    message = (
        f"Ids such as {odd[0]!r} are kept as written. If they stand for a missing id or a "
        "whole number, export the file again with that column as text."
    )
    warnings.warn(message, DataWarning, stacklevel=3)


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
