"""A table from any source, before its columns have a meaning."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import polars as pl

SAMPLE_ROWS = 2000


@dataclass(frozen=True)
class Table:
    """`load` reads whole columns by name, so a wide export costs only the columns that are used."""

    sample: pl.DataFrame
    load: Callable[[list[str]], pl.DataFrame]
    has_header: bool = True
    notes: list[str] = field(default_factory=list)
    part: str = ""  # the sheet, in a workbook of several

    @classmethod
    def of(cls, frame: pl.DataFrame, has_header: bool = True) -> Self:
        return cls(frame.head(SAMPLE_ROWS), frame.select, has_header)
