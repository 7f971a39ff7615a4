"""One input's rows: a coded column for each role, and the times."""

import warnings
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import reduce

import numpy as np
import polars as pl

from spectrarec.arrays import Mask
from spectrarec.data.behaviors import kind_in
from spectrarec.data.reading.coding import (
    Coded,
    clean_ids,
    exact_ids,
    rounded_ids,
    without_nulls,
)
from spectrarec.data.reading.columns import ANONYMOUS_ROLES, Choice
from spectrarec.data.reading.encoder import Encoder
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.table import Table
from spectrarec.data.reading.times import parse_times
from spectrarec.data.reading.values import FALSE
from spectrarec.errors import DataWarning
from spectrarec.threads import in_background, parallel_map

_IDS = ("user", *ANONYMOUS_ROLES, "item")
_TIMES = ("time", "date")


@dataclass(frozen=True, eq=False)
class Rows:
    """`columns` and `time` lack what the input lacks. Times are in microseconds."""

    name: str
    height: int
    columns: dict[str, Coded]
    time: pl.Series | None
    chosen: dict[str, Choice]
    notes: list[str]
    repeated_headers: int


def load_rows(name: str, table: Table, chosen: dict[str, Choice], options: ReadOptions) -> Rows:
    roles = {column: role for role, choice in chosen.items() for column in choice.columns}
    coded, written = _load(table, roles)
    repeated = _repeated_headers(coded) if table.has_header else None
    if repeated is not None:
        coded = {name: column.take(~repeated) for name, column in coded.items()}
        written = written.filter(~repeated) if written.width else written
    height = len(next(iter(coded.values())))

    def cleaned(role: str) -> list[Coded]:
        return [_cleaned(coded.pop(name), role, table) for name in chosen[role].columns]

    wanted = [role for role in chosen if role not in _TIMES]
    found = dict(zip(wanted, parallel_map(cleaned, wanted), strict=True))
    flags = found.pop("flags", [])
    columns = {role: reduce(Coded.or_else, own) for role, own in found.items()}
    if "item" in columns and "title" in columns:  # a line with no code goes by its name
        columns["item"] = columns["item"].or_else(columns["title"])
    notes, time = list(table.notes), None
    if "time" in chosen:
        parts = {role: written[chosen[role].columns[0]] for role in _TIMES if role in chosen}
        times, note = parse_times(
            _written_times(parts, columns.get("item")),
            options.time_format,
            options.year,
            options.likely_time_format(),
        )
        if times.count():
            time = times
            notes.append(note)
        if "mixed" in note:
            warnings.warn(f"{name}: The times are {note}.", DataWarning, stacklevel=2)
    rows = Rows(
        name, height, columns, time, chosen, notes, 0 if repeated is None else int(repeated.sum())
    )
    return _a_row_per_flag(rows, flags) if flags else rows


def _load(table: Table, roles: dict[str, str]) -> tuple[dict[str, Coded], pl.DataFrame]:
    """The coded columns, and those of times. Each chunk is made small while the next is read."""
    encoders = {name: Encoder() for name, role in roles.items() if role not in _TIMES}
    times: list[pl.DataFrame] = []
    for chunk in in_background(table.load([*roles])):
        for name, encoder in encoders.items():
            column, role = chunk[name], roles[name]
            is_id = role in (*_IDS, "behavior") or (role == "order" and not column.dtype.is_float())
            encoder.add(exact_ids(column) if is_id else column)
        times.append(
            pl.DataFrame([_as_whole_numbers(chunk[n]) for n in roles if n not in encoders])
        )
    coded = {name: encoder.finish() for name, encoder in encoders.items()}
    return coded, pl.concat(times, how="vertical_relaxed", rechunk=False)


def _as_whole_numbers(times: pl.Series) -> pl.Series:
    """Text that is all whole numbers, none with a leading zero as `01022024` may have."""
    if times.dtype != pl.String or not times.head(10).str.contains(r"^[1-9]\d*$").all():
        return times
    whole = times.cast(pl.Int64, strict=False)
    padded = (whole < 10**9).any() and times.str.starts_with("0").any()
    return times if padded or whole.null_count() > times.null_count() else whole


def _repeated_headers(coded: dict[str, Coded]) -> Mask | None:
    """Files that were joined end to end repeat their header. None if no row does."""
    marks: list[Mask] = []
    for name, column in [*coded.items()][:2]:
        is_name = column.values.str.strip_chars() == name
        if not is_name.any():
            return None
        marks.append(column.by_value(is_name.to_numpy(), False))
    return marks[0] & marks[-1]


def _cleaned(column: Coded, role: str, table: Table) -> Coded:
    if role in ("flags", "cancelled", "returned"):  # set or missing
        return column.map(
            lambda text: without_nulls(
                text.set(text.str.strip_chars().str.to_lowercase().is_in(FALSE), None)
            )
        )
    if role not in _IDS:
        return column.map(without_nulls)
    column = column.map(
        clean_ids if role in ("user", "item") else lambda text: clean_ids(without_nulls(text))
    )
    if table.from_spreadsheet:
        long = column.values.filter(column.values.str.contains(r"^[1-9]\d{15,30}$"))
        if len(long) and all(map(_is_a_rounded_number, long)):
            raise rounded_ids(long[0])
    return column


def _is_a_rounded_number(digits: str) -> bool:
    """A cell keeps about 16 digits of a number, so a longer id shows as a double's value."""
    padded = digits.endswith("0") and Decimal(repr(float(digits))) == Decimal(digits)
    return padded or (len(digits) > 17 and int(float(digits)) == int(digits))


def _written_times(columns: dict[str, pl.Series], item: Coded | None) -> pl.Series:
    times = columns["time"]
    if "date" in columns:
        day = columns["date"].cast(pl.String).str.replace(r" 00:00:00(\.0+)?$", "")
        times = day.str.strip_chars() + " " + times.cast(pl.String).str.strip_chars()
    if item is not None and times.dtype == pl.String and item.missing.any():
        times = times.set(pl.Series(item.missing), None)  # a footer's text is not a time
    return times


def _a_row_per_flag(rows: Rows, flags: list[Coded]) -> Rows:
    """A row with no flag set stays as one row without a behaviour."""
    names = [kind_in(name) for name in rows.chosen["flags"].columns]
    table = np.array([~flag.missing for flag in flags])
    row, flag = np.nonzero(np.vstack([table, ~table.any(0)]).T)
    behavior = Coded(pl.Series([*names, None]), flag.astype(np.int32)).map(lambda values: values)
    columns = {role: column.take(row) for role, column in rows.columns.items()}
    time = None if rows.time is None else rows.time.gather(row)
    return replace(rows, height=len(row), columns=columns | {"behavior": behavior}, time=time)
