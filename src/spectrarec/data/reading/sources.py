"""Files, folders, archives and frames, opened as tables."""

import gzip
import io
import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import polars as pl

from spectrarec.data.reading.delimited import as_utf8, read_delimited
from spectrarec.data.reading.names import (
    TOP_ROWS,
    find_header,
    first_full_row,
    looks_like_header,
    unique_names,
)
from spectrarec.data.reading.nested import flatten, has_lists_as_text
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.table import Table
from spectrarec.errors import DataWarning, InputError, listing

_DATA_FILE = re.compile(
    r"\.(csv|tsv|txt|dat|data|inter|jsonl?|ndjson|parquet|xlsx?|zip|gz)(\.gz)?$", re.I
)
HELD_OUT = {"validation": "valid", "valid": "valid", "val": "valid", "test": "test"}
# What benchmark folders hold beside the behaviours: notes, counts, and copies in other shapes.
_NOT_EVENTS = re.compile(r".*readme.*|(licen[cs]e|count|all|.*_dict)\.txt", re.I)


@dataclass(frozen=True)
class Input:
    name: str
    stem: str  # the behaviour, where there is a file for each
    table: Table


def open_inputs(given: Any, options: ReadOptions) -> Iterator[Input]:
    """One path or frame, or a list of either."""
    if isinstance(given, list | tuple) and given and not isinstance(given[0], dict):
        for each in given:
            yield from open_inputs(each, options)
    elif isinstance(given, str | os.PathLike):
        path = Path(given).expanduser()
        for file in _training_files(path) if path.is_dir() else [path]:
            with naming(str(file)):
                content = file.read_bytes()
            yield from _unpack(str(file), content, options)
    else:
        with naming("The table"):
            yield Input("The table", "", Table.of(flatten(_as_frame(given))))


def published_split(given: Any, part: str) -> Path | None:
    """The `valid` or `test` file of a benchmark folder, if one folder is given and has it."""
    paths = given if isinstance(given, list | tuple) else [given]
    if (
        len(paths) != 1
        or not isinstance(paths[0], str | os.PathLike)
        or not Path(paths[0]).is_dir()
    ):
        return None
    return next(
        (p for p in _data_files(Path(paths[0])) if HELD_OUT.get(_stem(p.name)) == part), None
    )


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put the source's name before any fault in it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except FileNotFoundError:
        raise InputError(f"{name}: There is no such file.") from None
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, pl.exceptions.PolarsError) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(f"{name}: It cannot be read, and may be cut short: {reason}") from None


def _data_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if _is_data(path.name) and path.is_file())


def _is_data(name: str) -> bool:
    hidden = PurePosixPath(name).name.startswith((".", "~$"))
    return (
        bool(_DATA_FILE.search(name))
        and not hidden
        and not _NOT_EVENTS.fullmatch(PurePosixPath(name).name)
    )


def _training_files(folder: Path) -> list[Path]:
    files = [path for path in _data_files(folder) if _stem(path.name) not in HELD_OUT]
    if not files:
        raise InputError(f"{folder}: The folder holds no event files.")
    if inner := [p.name for p in folder.iterdir() if p.is_dir() and not p.name.startswith(".")]:
        message = f"{folder}: The folders inside it are not read: {listing(inner)}."
        warnings.warn(message, DataWarning, stacklevel=2)
    return files


def _stem(name: str) -> str:
    return _DATA_FILE.sub("", PurePosixPath(name.replace("\\", "/")).name).lower()


def _unpack(name: str, content: bytes, options: ReadOptions) -> Iterator[Input]:
    """Files are known by their first bytes, since their names often mislead."""
    with naming(name):
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
        archive = (
            zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK\x03\x04") else None
        )
        if archive is None or "xl/workbook.xml" in archive.namelist():
            tables, members = _tables(content, options), {}
        else:
            tables, members = [], _members(archive)
    for table in tables:
        label = f"{name} ({table.part})" if table.part else name
        yield Input(label, table.part or _stem(name), table)
    for member, packed in members.items():
        yield from _unpack(f"{name}/{member}", packed, options)


def _members(archive: zipfile.ZipFile) -> dict[str, bytes]:
    names = sorted(filter(_is_data, archive.namelist()))
    if len(names) > 1:
        names = [name for name in names if _stem(name) not in HELD_OUT]
    if not names:
        raise InputError("The archive holds no event files.")
    try:
        return {name: archive.read(name) for name in names}
    except (RuntimeError, NotImplementedError) as error:
        raise InputError(f"The archive cannot be opened ({error}). Unpack it first.") from None


def _tables(content: bytes, options: ReadOptions) -> list[Table]:
    if content.startswith(b"PAR1"):
        return [Table.of(flatten(pl.read_parquet(content)))]
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _sheets(content, options)
    text, encoding = as_utf8(content, options.encoding)
    opening = text[:4096].lstrip()
    if not opening and not text.strip():
        raise InputError("The file is empty.")
    if b"\0" in opening:
        raise InputError("It is not text, or is UTF-16 without a mark: try --encoding utf-16-le.")
    if re.match(rb'\[\s*\{|\{\s*"', opening):
        read = pl.read_json if re.match(rb"\[|\{\s*\n", opening) else pl.read_ndjson
        table = Table.of(
            flatten(read(io.BytesIO(text.replace(b"\r", b"\n")), infer_schema_length=None))
        )
    else:
        table = read_delimited(text, options)
        if has_lists_as_text(table.sample):
            table = Table.of(flatten(table.load(table.sample.columns)))
    return [replace(table, notes=[f"text in {encoding}", *table.notes])]


def _sheets(content: bytes, options: ReadOptions) -> list[Table]:
    """The sheets that have a header of known names; if none has, the first that is not empty."""
    import fastexcel

    try:
        book = fastexcel.read_excel(content)
        grids = {
            name: book.load_sheet(name, header_row=None, dtypes="string").to_polars()
            for name in book.sheet_names
        }
    except fastexcel.FastExcelError as error:
        raise InputError(f"The workbook cannot be read: {str(error).splitlines()[0]}") from None
    known: list[Table] = []
    others: list[Table] = []
    for name, grid in grids.items():
        if grid.is_empty():
            continue
        top = grid.head(TOP_ROWS).fill_null("").rows()
        header = find_header(top, options)
        start = first_full_row(top) if header is None else header
        has_header = header is not None or looks_like_header(top[start:])
        grid.columns = unique_names(top[start], has_header)
        table = Table.of(flatten(grid.slice(start + has_header)), has_header)
        (others if header is None else known).append(replace(table, part=name))
    if not known + others:
        raise InputError("The workbook is empty.")
    chosen = known or others[:1]
    return chosen if len(chosen) > 1 else [replace(chosen[0], part="")]


def _as_frame(given: Any) -> pl.DataFrame:
    if isinstance(given, pl.LazyFrame):
        return given.collect()
    if not (isinstance(given, list | tuple | dict) or hasattr(given, "columns")):
        raise InputError(f"Expected a path or a table, but got a {type(given).__name__}.")
    try:
        given = _plain_pandas(given) if hasattr(given, "reset_index") else given
        return pl.DataFrame(given, strict=False, infer_schema_length=None)
    except (TypeError, ValueError, ImportError) as error:
        raise InputError(f"It cannot be converted. Give each column one type. ({error})") from None


def _plain_pandas(frame: Any) -> Any:
    """With an index that means something as a column, and objects such as UUIDs as text."""
    labels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if labels or frame.index.dtype.kind == "M":
        frame = frame.reset_index(labels or None)
    objects = [name for name, dtype in frame.dtypes.items() if dtype == "object"]
    flat = [
        n
        for n in objects
        if not any(
            hasattr(v, "__len__") and not isinstance(v, str) for v in frame[n].dropna().head(100)
        )
    ]
    return frame.astype(dict.fromkeys(flat, "string"))
