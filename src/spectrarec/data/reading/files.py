"""Paths, patterns, folders, archives and workbooks, opened as the inputs that they hold."""

import glob
import io
import os
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

import polars as pl

from spectrarec.data.reading import formats
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.table import NotEventsError, Table
from spectrarec.data.reading.text import Opener
from spectrarec.errors import InputError

_SUFFIXES = (
    r"(\.(csv|tsv|txt|dat|data|inter|jsonl?|ndjson|parquet|xlsx?|zip|gz|bz2|xz|zst|snappy|\d+))*"
)
# What folders hold beside the events: markers, notes, counts, and copies in other shapes.
_NOT_EVENTS = re.compile(r"[._~].*|.*readme.*|licen[cs]e.*|(count|all|.*_dict)\.txt", re.I)
_HELD_OUT = {"validation": "valid", "valid": "valid", "val": "valid", "test": "test"}
_MOST_NESTED_ARCHIVES = 3


@dataclass(frozen=True)
class Input:
    name: str
    stem: str  # of the file or sheet, which may name its behaviour
    table: Table
    named: bool  # by the user; else it was found in a folder, an archive or a workbook


@dataclass
class Inputs:
    """What was found, and what was skipped and why."""

    options: ReadOptions
    found: list[Input] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)

    def add(self, given: Any) -> None:
        """One path, pattern or table, or a list of them."""
        if isinstance(given, list | tuple) and given and not isinstance(given[0], dict):
            tests = [
                each for each in given if _is_path(each) and _part_of(PurePath(each)) == "test"
            ]
            for each in given:
                if len(tests) < len(given) and any(each is test for test in tests):
                    self.skipped[str(each)] = "a test file is never trained on"
                else:
                    self.add(each)
        elif not _is_path(given):
            with naming("The table"):
                self.found.append(Input("The table", "", formats.frame_table(given), True))
        elif re.match(r"(postgres|sqlite|duckdb)[\w+]*:/", str(given)):
            raise InputError(
                "A database is read with a query: give --database and --query, or use read_query."
            )
        elif (path := Path(given).expanduser()).is_dir():
            self._add_folder(path)
        elif not path.exists() and (matches := sorted(glob.glob(str(path), recursive=True))):  # noqa: PTH207
            self.add(matches)
        else:
            self._add_file(path, {}, named=True)

    def _add_folder(self, folder: Path) -> None:
        paths = _files_in(folder)
        for member in self._members(folder, [path.relative_to(folder) for path in paths]):
            # A partitioned folder keeps some columns in the names of the folders inside it.
            pairs = (part.partition("=") for part in member.parts[:-1])
            self._add_file(folder / member, {k: unquote(v) for k, _, v in pairs if v}, named=False)

    def _members(self, container: object, names: Sequence[PurePath]) -> list[PurePath]:
        """Those that may hold events to train on."""
        reasons = {name: _reason_to_skip(name) for name in names}
        usable = [name for name in names if not reasons[name]]
        for name in usable if len(usable) > 1 else []:
            reasons[name] = (part := _part_of(name)) and f"it is the published {part} split"
        self.skipped |= {f"{container}/{name}": why for name, why in reasons.items() if why}
        if all(reasons.values()):
            shown = "".join(f" {name}: {why}." for name, why in [*reasons.items()][:3])
            raise InputError(f"{container}: It holds no event files.{shown}")
        return [name for name in names if not reasons[name]]

    def _add_file(self, path: Path, constants: dict[str, str], named: bool) -> None:
        self.files.append(path)
        name, whole = str(path), path.absolute()
        with naming(name):  # a pipe can be read only once
            opener: Any = (
                partial(whole.open, "rb")
                if path.is_file()
                else partial(io.BytesIO, path.read_bytes())
            )
            with opener() as stream:
                is_parquet = path.is_file() and stream.read(4) == b"PAR1"
        if is_parquet:  # which is read in place
            table = partial(formats.parquet_table, whole)
            self._add_table(name, _stem(path), lambda: table().with_constants(constants), named)
        else:
            self._add_bytes(name, opener, constants, named)

    def _add_bytes(
        self, name: str, raw: Opener, constants: dict[str, str], named: bool, depth: int = 0
    ) -> None:
        opener, options, stem = partial(_decompressed, raw), self.options, _stem(PurePath(name))
        with naming(name), opener() as stream:
            start = stream.read(4)
            binary = start in (b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
            content = start + stream.read() if binary else b""
            archive = zipfile.ZipFile(io.BytesIO(content)) if start == b"PK\x03\x04" else None
            is_archive = archive and "xl/workbook.xml" not in archive.namelist()
            sheets = (
                formats.sheets(content) if binary and start != b"PAR1" and not is_archive else {}
            )
        if archive and is_archive:
            if depth == _MOST_NESTED_ARCHIVES:
                raise InputError(f"{name}: Archives are nested too deeply. Unpack it first.")
            files = {PurePosixPath(i.filename): i for i in archive.infolist() if not i.is_dir()}
            members = self._members(name, sorted(files))
            for member in members:
                inner = partial(archive.open, files[PurePosixPath(member)])
                self._add_bytes(
                    f"{name}/{member}", inner, {}, named and len(members) == 1, depth + 1
                )
        elif len(sheets) > 1:
            for sheet, cells in sheets.items():
                self._add_table(
                    f"{name} ({sheet})",
                    sheet.lower(),
                    partial(formats.sheet_table, cells, options),
                    False,
                )
        elif sheets:
            self._add_table(
                name,
                stem,
                partial(formats.sheet_table, next(iter(sheets.values())), options),
                named,
            )
        else:
            read = (
                partial(formats.parquet_table, content)
                if binary
                else partial(formats.text_table, opener, options)
            )
            self._add_table(name, stem, lambda: read().with_constants(constants), named)

    def _add_table(self, name: str, stem: str, read: Callable[[], Table], named: bool) -> None:
        with self.skipping(name, named):
            self.found.append(Input(name, stem, read(), named))

    @contextmanager
    def skipping(self, name: str, named: bool) -> Iterator[None]:
        """Name the input in any fault. One that is not events is skipped, unless it was named."""
        with naming(name):
            try:
                yield
            except NotEventsError as error:
                if named:
                    raise
                self.skipped[name] = str(error)


def published_split(given: Any, part: str) -> Path | None:
    """The `valid` or `test` file of a benchmark folder, if one folder is given and has it."""
    paths = given if isinstance(given, list | tuple) else [given]
    if len(paths) != 1 or not _is_path(paths[0]) or not Path(paths[0]).is_dir():
        return None
    files = [path for path in sorted(Path(paths[0]).iterdir()) if path.is_file()]
    return next(
        (p for p in files if _part_of(p) == part and not _reason_to_skip(PurePath(p.name))), None
    )


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put the input's name before any fault in it."""
    unreadable = OSError, UnicodeError, pl.exceptions.PolarsError, pl.exceptions.PanicException
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except FileNotFoundError:
        raise InputError(f"{name}: There is no such file.") from None
    except unreadable as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"{name}: It cannot be read, and may be cut short: {reason}") from None


@contextmanager
def _decompressed(raw: Opener) -> Iterator[IO[bytes]]:
    from xopen import xopen

    try:
        with raw() as stream, xopen(_Unnamed(stream), "rb", threads=0) as plain:  # type: ignore[call-overload, arg-type]
            yield plain
    except InputError, MemoryError, FileNotFoundError:
        raise
    except Exception as error:  # each decompressor and archive reader has errors of its own
        raise OSError(str(error)) from None


class _Unnamed(io.BufferedReader):
    """xopen would believe a file's suffix, and only looks at its bytes if it has no name."""

    name = ""


def _is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


def _files_in(folder: Path) -> list[Path]:
    """With those of the folders inside it. A hidden folder or a model stands for all its files."""
    paths = []
    for path in sorted(folder.iterdir()):
        enter = path.is_dir() and not path.is_symlink() and not _NOT_EVENTS.fullmatch(path.name)
        paths += _files_in(path) if enter else [path]
    return paths


def _reason_to_skip(name: PurePath) -> str | None:
    known = "." not in name.name or _stem(name) != name.name.lower()
    if not known or any(_NOT_EVENTS.fullmatch(part) for part in name.parts):
        return "by its name, it holds no events"
    return None


def _stem(name: PurePath) -> str:
    return re.sub(f"{_SUFFIXES}$", "", name.name.lower(), count=1)


def _part_of(name: PurePath) -> str | None:
    """Whether it is named like `test.txt`, `shop.valid.inter` or `test/part-0.parquet`."""
    words = re.split(r"[\W_]+", _stem(name))
    folders = () if name.is_absolute() else name.parts[:-1]
    return next((_HELD_OUT[w] for w in (words[-1], words[0], *folders) if w in _HELD_OUT), None)
