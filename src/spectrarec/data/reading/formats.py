"""One file's bytes, or one data frame, as tables. Files are known by their first bytes."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl

from spectrarec.data.cells import plain_name
from spectrarec.data.reading.delimited import read_delimited
from spectrarec.data.reading.feeds import NAMESPACE, feed_table
from spectrarec.data.reading.names import TOP_ROWS, find_header, locate_table, unique_names
from spectrarec.data.reading.nested import as_json_lines, flat, json_lines
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.table import SAMPLE_ROWS, NotEventsError, Table
from spectrarec.data.reading.text import Opener, Text
from spectrarec.environment import environment
from spectrarec.errors import InputError

_PARQUET_ROWS = 2**21  # at a time


def parquet_table(source: Path | bytes) -> Table:
    def rows(start: int, most: int, names: list[str] | None = None) -> pl.DataFrame:
        with environment({"POLARS_IGNORE_TIMEZONE_PARSE_ERROR": "1"}):  # or +05:30 is a panic
            wanted = pl.all() if names is None else pl.selectors.by_name(names)
            scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
            return _in_utc(scan.select(wanted).slice(start, most).collect())

    def load(names: list[str]) -> Iterator[pl.DataFrame]:
        for start in count(0, _PARQUET_ROWS):
            yield (chunk := rows(start, _PARQUET_ROWS, names))
            if chunk.height < _PARQUET_ROWS:
                return

    return flat(Table(rows(0, 10 * SAMPLE_ROWS), load))


def text_table(opener: Opener, options: ReadOptions) -> Table:
    text = Text(opener, options.encoding)
    first = next(text.blocks(), b"")
    opening = first[:4096].lstrip()
    if not first.strip():
        raise NotEventsError("The file is empty.")
    if b"\0" in opening:
        raise InputError("It is not text, or is UTF-16 without a mark: try --encoding utf-16-le.")
    if opening.startswith(b"<") and NAMESPACE in opening:
        return feed_table(b"".join(text.blocks()).decode())
    if opening.startswith((b"version https://git-lfs", b"<!", b"<?", b"<html")):
        raise NotEventsError(
            "It is not an event log or other table, but a web page, XML or a Git LFS pointer."
        )
    encoding = text.encoding or "ASCII"
    if re.match(rb"\[\s*\{|\{ *\n", opening):
        table = json_lines(Text(partial(io.BytesIO, as_json_lines(b"".join(text.blocks()))), None))
    elif re.match(rb'\{\s*"', opening):
        table = json_lines(text)
    else:
        table = read_delimited(text, first, options)
    return replace(flat(table), notes=[f"text in {encoding}", *table.notes])


def sheets(content: bytes) -> dict[str, pl.DataFrame]:
    """Each sheet's cells, as text."""
    import fastexcel

    try:
        book = fastexcel.read_excel(content)
        return {
            name: book.load_sheet(name, header_row=None, dtypes="string").to_polars()
            for name in book.sheet_names
        }
    except fastexcel.FastExcelError as error:
        raise InputError(f"The workbook cannot be read: {str(error).splitlines()[0]}") from None


def sheet_table(cells: pl.DataFrame, options: ReadOptions) -> Table:
    if cells.is_empty():
        raise NotEventsError("The sheet is empty.")
    # A cell with a time of day alone comes with the spreadsheet's day zero.
    cells = cells.with_columns(pl.all().str.replace(r"^1899-12-3[01] ", ""))
    top = cells.head(TOP_ROWS).fill_null("").rows()
    start, has_header = locate_table(top, find_header(top, options), options)
    cells.columns = unique_names(top[start], has_header)
    return replace(
        flat(Table.of(cells.slice(start + has_header), has_header)), from_spreadsheet=True
    )


def frame_table(given: Any) -> Table:
    if isinstance(given, pl.LazyFrame):
        given = given.collect()
    if not (isinstance(given, list | tuple | dict) or hasattr(given, "columns")):
        raise InputError(f"Expected a path or a table, but got a {type(given).__name__}.")
    try:
        given = _plain_pandas(given) if hasattr(given, "reset_index") else given
        frame = pl.DataFrame(given, strict=False, infer_schema_length=None)
    except (TypeError, ValueError, ImportError, OverflowError) as error:
        raise InputError(f"It cannot be converted. Give each column one type. ({error})") from None
    return flat(Table.of(_in_utc(frame)))


def _in_utc(frame: pl.DataFrame) -> pl.DataFrame:
    """Polars cannot handle a zone such as +05:30, and the moments are the same without it."""
    return frame.with_columns(
        frame[name].to_physical().cast(pl.Datetime(dtype.time_unit))
        for name, dtype in frame.schema.items()
        if isinstance(dtype, pl.Datetime) and dtype.time_zone
    )


def _plain_pandas(frame: Any) -> Any:
    """With an index that means something as a column, times in UTC, and objects as text."""
    labels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if labels or frame.index.dtype.kind == "M":
        frame = frame.reset_index(labels or None)
    columns = {}
    for name, column in frame.items():
        if getattr(column.dtype, "tz", None):
            column = column.dt.tz_convert(None)
        elif column.dtype == "object":
            holds_items = plain_name(str(name)) in ("items", "products", "events", "properties")
            column = column if holds_items else column.astype("string")
        columns[name] = column
    return type(frame)(columns)
