"""Result tables as CSV, JSON, Parquet or a workbook."""

import warnings
from pathlib import Path

import polars as pl

from spectrarec.errors import DataWarning, InputError
from spectrarec.storage.atomic import replacing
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


def write_table(table: pl.DataFrame, path: Path) -> None:
    require_table_path(path)
    with replacing(path) as draft:
        try:
            if path.suffix.lower() == ".parquet":
                table.write_parquet(draft)
            elif path.suffix.lower() == ".json":
                table.write_json(draft)
            elif path.suffix.lower() == ".xlsx":
                write_workbook(table, draft)
            else:
                as_plain_text(table).write_csv(draft)
        except pl.exceptions.ComputeError as error:  # how Polars reports a full disk
            raise OSError(f"{path} cannot be written: {error}") from None


def as_plain_text(table: pl.DataFrame) -> pl.DataFrame:
    """For CSV: put an apostrophe before text that a spreadsheet would take for a formula."""
    for column in table.select(pl.col(pl.String)):
        if column.unique().str.contains(_FORMULA).any():
            message = (
                f"Some values of {column.name} look like spreadsheet formulas, so CSV gives them a "
                "leading apostrophe. Parquet and JSON keep them exactly."
            )
            warnings.warn(message, DataWarning, stacklevel=2)
            table = table.with_columns(column.str.replace(_FORMULA, "'$0"))
    return table
