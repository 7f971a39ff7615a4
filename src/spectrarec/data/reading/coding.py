"""A column as its distinct values and a code per row. Cleaning then touches each value once."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from spectrarec.arrays import Floats, Ints, Mask
from spectrarec.data.cells import as_numbers
from spectrarec.errors import DataWarning, InputError

MISSING = -1
# How databases, data frames and trackers spell a missing value, in lower case.
NULLS = (
    *("", "null", "none", "nan", "nat", "na", "n/a", "#n/a", "<na>", "\\n", "undefined"),
    *("(not set)", "(null)", "0000-00-00", "0000-00-00 00:00:00"),
)
ROUNDED = r"^\d([.,]\d{1,5})?E\+\d\d$"  # as a spreadsheet shows a long number


@dataclass(frozen=True, eq=False)
class Coded:
    values: pl.Series  # text
    codes: Ints  # [rows]: a position in `values`, or MISSING
    dtype: Any = pl.String  # of the values as they were given

    @classmethod
    def constant(cls, value: str | None, rows: int) -> Self:
        code = np.int32(MISSING if value is None else 0)
        return cls(pl.Series([value], dtype=pl.String).drop_nulls(), np.broadcast_to(code, rows))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *(len(part.values) for part in parts)], dtype=np.int32)
        codes = [
            np.where(p.missing, p.codes, p.codes + s) for p, s in zip(parts, starts, strict=False)
        ]
        kinds = [pl.DataFrame(schema={"id": part.dtype}) for part in parts if len(part.values)]
        dtype = pl.concat(kinds, how="vertical_relaxed")["id"].dtype if kinds else pl.String
        joined = cls(pl.concat([part.values for part in parts]), np.concatenate(codes), dtype)
        return joined.map(lambda values: values)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def missing(self) -> Mask:
        return self.codes < 0

    @property
    def counts(self) -> Ints:
        """[values]: how many rows have each."""
        counts = np.zeros(len(self.values) + 1, np.int64)
        np.add.at(counts, self.codes, 1)
        return counts[:-1]

    def map(self, clean: Callable[[pl.Series], pl.Series]) -> Self:
        """`clean` gives what each value stands for, or null. The new values are in order."""
        cleaned = clean(self.values)
        recode = cleaned.rank("dense").fill_null(0).to_numpy().astype(np.int32) - 1
        first = np.zeros(recode.max(initial=MISSING) + 2, np.int64)
        first[recode] = np.arange(len(recode))
        values = cleaned.gather(first[:-1])
        return replace(self, values=values, codes=self.by_value(recode, MISSING))

    def by_value(self, table: Any, missing: Any) -> NDArray[Any]:
        """[rows]: each row's entry in a table of one entry per value."""
        table = np.asarray(table, type(missing) if not len(table) else None)
        found: NDArray[Any] = np.append(table, np.array(missing, table.dtype))[self.codes]
        return found

    def where(self, test: Callable[[str], object]) -> Mask:
        """Marks the rows whose value passes. For a column of few values."""
        return self.by_value([bool(test(value)) for value in self.values], False)

    def take(self, rows: Ints | Mask) -> Self:
        return replace(self, codes=self.codes[rows])

    def without(self, rows: Mask) -> Self:
        """With these rows' values missing."""
        return replace(self, codes=np.where(rows, MISSING, self.codes))

    def or_else(self, other: Self) -> Self:
        """With the other column's value where this one has none."""
        if not (needed := self.missing & ~other.missing).any():
            return self
        both, rows = self.concat([self, other.without(~needed)]), len(self)
        return replace(both, codes=np.where(needed, both.codes[rows:], both.codes[:rows]))

    def numbers(self, what: str) -> Floats:
        """[rows], with NaN for a missing value. A price matters little, so a bad one only warns."""
        numbers = as_numbers(self.values)
        if len(unread := self.values.filter(numbers.is_null() & pl.Series(self.counts > 0))):
            message = f"The {what} {unread[0][:40]!r} is not a clear number."
            if what != "price":
                raise InputError(f"{message} Correct it, or name another --{what}-column, or none.")
            warnings.warn(f"{message} It is taken to be unknown.", DataWarning, stacklevel=2)
        return self.by_value(numbers.to_numpy(), np.nan)


def without_nulls(text: pl.Series, but: Sequence[str] = ()) -> pl.Series:
    """Without the spaces around each value, and with null for each spelling of a missing one."""
    text = text.str.strip_chars()
    return text.set(text.str.to_lowercase().is_in(NULLS) & ~text.is_in(but), None)


def clean_ids(text: pl.Series) -> pl.Series:
    """Ids stay as written, but for the spaces around them. `NA` may be a product's code.

    A column of whole numbers loses the `.0` that pandas writes when one of them is missing.
    """
    text = without_nulls(text, but=["NA"])
    if len(rounded := text.filter(text.str.contains(ROUNDED))):
        raise rounded_ids(rounded[0])
    if text.str.ends_with(".0").any() and text.str.contains(r"^(-?\d+(\.0)?|NA)$").all():
        return text.str.strip_suffix(".0")
    return text


def column_ids(column: pl.Series) -> pl.Series:
    """A whole column of ids: integers stay integers, and anything else becomes clean text."""
    ids = exact_ids(column)
    return clean_ids(ids) if ids.dtype == pl.String else ids


def rounded_ids(example: str) -> InputError:
    return InputError(
        f"Ids such as {example!r} were rounded by a spreadsheet, so different ids may now "
        "look alike. Export the file again with that column formatted as text."
    )


def exact_ids(column: pl.Series) -> pl.Series:
    """Integers, or else text. Floats are integers that pandas widened for a missing value."""
    if column.dtype.is_decimal() and (column == column.floor()).all():
        whole = column.cast(pl.Int64, strict=False)
        return whole if whole.count() == column.count() else column.cast(pl.Int128)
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
