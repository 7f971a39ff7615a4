"""Result tables as CSV, JSON, Parquet or a workbook."""

import tempfile
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import polars as pl

from spectrarec.errors import DataWarning, InputError
from spectrarec.storage.atomic import PARTIAL_SUFFIX, replacing
from spectrarec.storage.workbook import write_workbook

TABLE_SUFFIXES = (".csv", ".parquet", ".json", ".xlsx")
# What a spreadsheet would run. A sign alone, as in the id -Xk3, calls nothing.
_FORMULA = r"^\s*([=@]|[-+].*[(|!+*/=&^])"


def require_table_path(path: Path, suffixes: tuple[str, ...] = TABLE_SUFFIXES) -> None:
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"{path} must be the name of a file that ends in {' or '.join(suffixes)}.")


def require_own_table(path: Path, column: str) -> None:
    """Refuse to replace a Parquet file that is not one of ours, which have an id and `column`."""
    try:
        ours = not path.exists() or [*pl.read_parquet_schema(path.read_bytes())][1:] == [column]
    except pl.exceptions.PolarsError:
        ours = False
    if not ours:
        raise InputError(
            f"{path} holds something else, so it is left as it is. Name another folder."
        )


def write_file(parts: pl.DataFrame | Iterable[pl.DataFrame], path: Path) -> int:
    """Returns the number of rows. A table that comes in parts is never held whole."""
    require_table_path(path)
    tables, suffix = [parts] if isinstance(parts, pl.DataFrame) else parts, path.suffix.lower()
    heights: list[int] = []

    def counted() -> Iterator[pl.DataFrame]:
        for table in tables:
            heights.append(table.height)
            yield table

    with replacing(path) as draft:
        try:
            if suffix == ".parquet":
                _write_parquet(counted(), draft)
            elif suffix == ".xlsx":
                write_workbook(pl.concat(counted()), draft)
            else:
                with draft.open("w", encoding="utf-8", newline="") as file:
                    file.writelines((as_json if suffix == ".json" else as_csv)(counted()))
        except pl.exceptions.ComputeError as error:  # how Polars reports a full disk
            raise OSError(f"{path} cannot be written: {error}") from None
    return sum(heights)


def _write_parquet(tables: Iterator[pl.DataFrame], path: Path) -> None:
    """Polars cannot append to a Parquet file, so several parts pass through files of their own."""
    start = [*islice(tables, 2)]
    if len(start) == 1:
        start[0].write_parquet(path)
        return
    with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", path.parent) as scratch:
        files = []
        for number, table in enumerate(chain(start, tables)):
            files.append(Path(scratch) / f"{number}.parquet")
            table.write_parquet(files[-1], compression="lz4", statistics=False)
        pl.scan_parquet(files, glob=False).sink_parquet(path)


def as_json(tables: Iterable[pl.DataFrame]) -> Iterator[str]:
    yield "["
    for number, table in enumerate(table for table in tables if table.height):
        yield "," * (number > 0) + table.write_json()[1:-1]
    yield "]"


def as_csv(tables: Iterable[pl.DataFrame]) -> Iterator[str]:
    warned: set[str] = set()
    for number, table in enumerate(tables):
        yield _as_plain_text(table, warned).write_csv(include_header=not number)


def _as_plain_text(table: pl.DataFrame, warned: set[str]) -> pl.DataFrame:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    for column in table.select(pl.col(pl.String)):
        if column.unique().str.contains(_FORMULA).any():
            message = (
                f"Some values of {column.name} look like spreadsheet formulas, so CSV gives them a "
                "leading apostrophe. Parquet and JSON keep them exactly."
            )
            if column.name not in warned:
                warnings.warn(message, DataWarning, stacklevel=2)
                warned.add(column.name)
            table = table.with_columns(column.str.replace(_FORMULA, "'$0"))
    return table
