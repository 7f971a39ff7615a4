"""A table from any input, before its columns have a meaning."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import polars as pl

from spectrarec.errors import InputError

SAMPLE_ROWS = 2000


class NotEventsError(InputError):
    """An input of another kind. In a folder, an archive or a workbook it is named and skipped."""


@dataclass(frozen=True)
class Table:
    """`load` gives the named columns in chunks of rows, so unused ones cost no memory."""

    sample: pl.DataFrame
    load: Callable[[list[str]], Iterable[pl.DataFrame]]
    has_header: bool = True
    notes: list[str] = field(default_factory=list)
    from_spreadsheet: bool = False

    @classmethod
    def of(cls, frame: pl.DataFrame, has_header: bool = True) -> Self:
        return cls(
            sample_of(frame), lambda names: [frame.select(pl.selectors.by_name(names))], has_header
        )

    def with_constants(self, values: dict[str, str]) -> Self:
        """With more columns, each of one value, unless it has them already."""
        new = {name: pl.lit(v) for name, v in values.items() if name not in self.sample.columns}

        def load(names: list[str]) -> Iterable[pl.DataFrame]:
            return (
                chunk.with_columns(**new) for chunk in self.load([n for n in names if n not in new])
            )

        return replace(self, sample=self.sample.with_columns(**new), load=load) if new else self


def sample_of(frame: pl.DataFrame) -> pl.DataFrame:
    """Evenly spaced rows, since a sorted table's first rows may all be alike."""
    return frame.gather_every(frame.height // SAMPLE_ROWS + 1)
