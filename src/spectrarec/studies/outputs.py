"""The files that a comparison, a study or a backtest writes."""

from pathlib import Path
from typing import Protocol

import polars as pl

from spectrarec.storage.atomic import write_bytes
from spectrarec.storage.tables import require_table_path, write_file

RESULT_SUFFIXES, PAGE_SUFFIXES = (".json", ".csv"), (".html",)


class Result(Protocol):
    def to_frame(self) -> pl.DataFrame: ...

    def to_json(self) -> str: ...


def write_page(page: str, path: Path) -> None:
    require_table_path(path, PAGE_SUFFIXES)
    write_bytes(path, page.encode())


def write_result(result: Result, path: Path) -> None:
    require_table_path(path, RESULT_SUFFIXES)
    if path.suffix.lower() == ".json":
        write_bytes(path, result.to_json().encode())
    else:
        write_file(result.to_frame(), path)
