"""A table as an Excel workbook that is ready to read, sort and filter."""

from pathlib import Path
from typing import Any

import polars as pl

from spectrarec.errors import InputError

_MOST_ROWS = 1_048_575  # below the header
_WIDEST = 60  # characters
_FORMATS = {"score": "0.000", "chance": "0.0%"}


def write_workbook(table: pl.DataFrame, path: Path) -> None:
    """Every cell is written by its type, so that no text becomes a formula, a link or a number."""
    from xlsxwriter import Workbook

    if table.height > _MOST_ROWS:
        raise InputError(
            f"A sheet holds {_MOST_ROWS:,} rows, and there are {table.height:,}. "
            "Ask for fewer, or write .csv or .parquet."
        )
    with path.open("wb") as file, Workbook(file) as book:
        sheet, bold = book.add_worksheet("Lists"), book.add_format({"bold": True})
        for number, column in enumerate(table):
            text = column.cast(pl.String)
            # Excel would show a long id as 1.23E+12, and keep only 15 of its digits.
            is_number = column.dtype.is_numeric() and not _is_id(column)
            longest: Any = 8 if column.name in _FORMATS else text.str.len_chars().max() or 0
            style = book.add_format({"num_format": _FORMATS.get(column.name, "General")})
            sheet.set_column(number, number, min(max(longest, len(column.name) + 2) + 2, _WIDEST))
            sheet.write_string(0, number, column.name, bold)
            for row, value in enumerate(column if is_number else text, 1):
                if value is not None and is_number:
                    sheet.write_number(row, number, value, style)
                elif value is not None:
                    sheet.write_string(row, number, value)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, table.height, table.width - 1)


def _is_id(column: pl.Series) -> bool:
    is_long = column.dtype.is_integer() and (column.abs() >= 10**11).any()
    return bool(column.name.endswith("_id") or is_long)
