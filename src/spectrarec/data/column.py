"""One column of the catalogue, indexed so that a request need not read its text."""

import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from spectrarec.arrays import Floats, Ints
from spectrarec.data.cells import as_numbers

_NOBODY = np.empty(0, np.int64)


def folded(text: str) -> str:
    """Text as it is compared: without case, and with one spelling of spaces and of a path."""
    plain = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(plain.replace(">", " > ").split())


@dataclass(frozen=True, eq=False)
class Column:
    values: pl.Series  # [items]; null where it is empty
    is_list: bool  # whether commas part the entries of a cell
    is_category: bool

    @cached_property
    def text(self) -> pl.Series:
        return self.values.cast(pl.String)

    @cached_property
    def objects(self) -> list[Any]:
        """The values, as JSON can hold them."""
        plain = self.values.dtype.is_numeric() or self.values.dtype == pl.Boolean
        return (self.values if plain else self.text).to_list()

    @cached_property
    def numbers(self) -> Floats | None:
        """[items], with NaN for an empty cell; None unless every other cell holds a number."""
        numbers = self.values if self.values.dtype.is_numeric() else as_numbers(self.text)
        complete = numbers.count() == self.values.count() > 0
        return numbers.cast(pl.Float64).to_numpy() if complete else None

    @cached_property
    def dates(self) -> Any:
        """The same, for cells that start with a date like 2026-12-31."""
        dates = self.text.str.head(10).str.to_date("%Y-%m-%d", strict=False)
        return dates.to_numpy() if dates.count() == self.values.count() > 0 else None

    @cached_property
    def entries(self) -> pl.DataFrame:
        """`item` and `entry`, by item: each cell's folded text, or each entry of a list."""
        text = self.text
        has_bars = (self.is_list or self.is_category) and text.str.contains("|", literal=True).any()
        if has_bars or self.is_list:  # WooCommerce writes a comma within an entry as \,
            cells = text.str.extract_all(r"[^|]+" if has_bars else r"(?:\\,|[^,])+")
        else:
            cells = text.reshape((-1, 1)).arr.to_list()
        table = pl.DataFrame({"entry": cells}).with_row_index("item")
        table = table.explode("entry", empty_as_null=False).drop_nulls()
        spelled = {e: folded(e.replace("\\,", ",")) for e in table["entry"].unique()}
        table = table.with_columns(pl.col("entry").replace(spelled))
        return table.filter(pl.col("entry") != "").unique(maintain_order=True)

    @cached_property
    def groups(self) -> Ints:
        """For each row of `entries`, a number from 0 that stands for its text."""
        return self.entries["entry"].rank("dense").to_numpy().astype(np.int32) - 1

    @cached_property
    def _members(self) -> dict[str, Ints]:
        """An item in `a > b > c` is also in `a`, `b`, `c` and `a > b`."""
        parts: dict[str, list[Ints]] = {}
        grouped = self.entries.group_by("entry").agg("item")
        items = grouped["item"].explode(empty_as_null=False).to_numpy()
        ends = grouped["item"].list.len().cum_sum().to_list()
        for entry, start, end in zip(grouped["entry"], [0, *ends], ends, strict=False):
            steps = entry.split(" > ")
            for name in {*steps, *(" > ".join(steps[: n + 1]) for n in range(len(steps)))}:
                parts.setdefault(name, []).append(items[start:end])
        return {n: own[0] if len(own) == 1 else np.concatenate(own) for n, own in parts.items()}

    def members(self, text: str) -> Ints:
        """The items that have this entry."""
        return self._members.get(folded(text), _NOBODY)
