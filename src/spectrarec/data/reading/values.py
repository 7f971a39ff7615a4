"""What a column's sampled values look like."""

import re
from dataclasses import dataclass

import polars as pl

from spectrarec.data.behaviors import clean_name, kind_of
from spectrarec.data.cells import as_numbers, plain_name
from spectrarec.data.reading.coding import without_nulls
from spectrarec.data.reading.names import USUAL_NAMES
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.table import Table
from spectrarec.data.reading.times import looks_like_times

TRUE, FALSE = ("1", "1.0", "true", "yes", "y", "t"), ("0", "0.0", "-1", "false", "no", "n", "f")

_MOST_BEHAVIORS = 50
_FEW_VALUES = 11
_CLOCK = r"^\d{1,2}:\d{2}(:\d{2}(\.\d+)?)?\s*([AaPp][Mm])?$"
# By their names, these describe the user, the item or the visit, and not what was done.
_DESCRIPTIONS = re.compile(
    "countr|region|state|city|categ|cat$|catid|brand|department|name|title|descr|note|colou?r|size|"
    "gender|sex|^age|device|platform|browser|channel|source|medium|store|shop|currenc|lang|"
    "price|amount|total|revenue|tax|discount|day|month|year|hour|week|index|^id$|^\\d*$|unnamed"
)


@dataclass(frozen=True)
class ColumnValues:
    """Each test takes the name of one of the table's columns."""

    table: Table
    options: ReadOptions

    def values(self, name: str) -> pl.Series:
        return without_nulls(self.table.sample[name].cast(pl.String, strict=False)).drop_nulls()

    def holds_times(self, name: str) -> bool:
        column = self.table.sample[name]
        hinted = bool(re.search("time|date|^ts$|at$", plain_name(name)))
        return column.dtype in (pl.Datetime, pl.Date) or looks_like_times(column, numbers=hinted)

    def is_clock(self, name: str) -> bool:
        return bool(self.values(name).str.contains(_CLOCK).any())

    def holds_behaviors(self, name: str) -> bool:
        """Missing a behaviour column would turn views into purchases, so values are asked too."""
        values = self.values(name).unique()
        if len(values) > _MOST_BEHAVIORS:
            return False
        given = {*self.options.rename, clean_name(self.options.target or "buy")}
        names = [clean_name(value) for value in values]
        known = [
            n
            for n in names
            if kind_of(n) not in (None, "refund", "removal") or (n in given and not n.isdigit())
        ]
        if re.search("type$|kind$", plain_name(name)) and "refund" in map(kind_of, names):
            return True
        return (
            bool(known)
            and (len(known) > 1 or len(names) < _FEW_VALUES)
            and plain_name(name) not in USUAL_NAMES["title"]
        )

    def holds_few_words(self, name: str) -> bool:
        values = self.values(name)
        return 0 < values.n_unique() <= _MOST_BEHAVIORS and not values.str.contains(r"\d").any()

    def holds_stars(self, name: str) -> bool:
        """Without a 5 or a half, small numbers may as well be codes of behaviours."""
        values = as_numbers(self.values(name))
        in_range = values.is_between(0.5, 5).fill_null(False).all()
        return bool(
            in_range and values.n_unique() > 1 and ((values == 5) | (values % 1 == 0.5)).any()
        )

    def is_flag(self, name: str, counts: bool = False) -> bool:
        values = self.values(name).str.to_lowercase()
        fits = values.is_in(TRUE + FALSE) | (values.str.contains(r"^\d{1,4}(\.0)?$") & counts)
        is_other = re.search(
            "id$|number|no$|price|value|total|amount|date|time|position|item|line|orders",
            plain_name(name),
        )
        return bool(len(values) and fits.all() and not is_other)

    def may_say_what_happened(self, name: str) -> bool:
        values = self.values(name)
        is_id = any(plain_name(name) in USUAL_NAMES[role] for role in ("user", "item"))
        if is_id or (self.table.has_header and _DESCRIPTIONS.search(plain_name(name))):
            return False
        small = as_numbers(values).is_between(-1, 10).fill_null(False).all()
        words = values.n_unique() <= _FEW_VALUES and not values.str.contains(r"\d").any()
        return values.n_unique() > 1 and bool(small or words)
