"""Results go to standard output, and everything else to standard error."""

import json
import sys
import textwrap
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spectrarec.text import format_table

if TYPE_CHECKING:
    import polars as pl

_MOST_ROWS_ALIGNED = 2000


def tell(message: str) -> None:
    print(message, file=sys.stderr)


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=1))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> None:
    print(textwrap.indent(format_table(header, rows, left), "  "))


def is_for_reading(out: Path | None, as_json: bool) -> bool:
    """Whether a person will read the table, and not a program."""
    return out.suffix.lower() == ".xlsx" if out else sys.stdout.isatty() and not as_json


def deliver(parts: Iterable[pl.DataFrame], out: Path | None, as_json: bool) -> None:
    """A table, in one part or more."""
    from spectrarec.storage import tables

    if out is not None:
        tell(f"Wrote {tables.write_file(parts, out):,} rows to {out}.")
        return
    parts = iter(parts)
    first = next(parts)
    if is_for_reading(out, as_json) and first.height <= _MOST_ROWS_ALIGNED:
        rows = (row for part in (first, *parts) for row in part.rows())
        print(format_table(first.columns, (map(_cell, row) for row in rows), first.width))
    else:
        sys.stdout.writelines((tables.as_json if as_json else tables.as_csv)(chain([first], parts)))
        print(end="\n" * as_json, flush=True)


def _cell(value: Any) -> str:
    return "" if value is None else str(round(value, 3)) if isinstance(value, float) else str(value)


def require_table_output(out: Path | None, inputs: Iterable[Path | None]) -> None:
    from spectrarec.storage.tables import require_table_path

    if out is not None:
        require_table_path(out)
        require_apart(out, inputs)


def require_apart(out: Path | None, inputs: Iterable[Path | None]) -> None:
    """An output must replace no input, event log or file of a model."""
    from spectrarec.data.reading.reader import holds_events
    from spectrarec.errors import InputError
    from spectrarec.storage.folder import is_model_file

    if out is None:
        return
    path, is_table = out.resolve(), out.suffix.lower() not in (".html", ".toml")
    for given in filter(None, inputs):
        if path.exists() and given.exists() and path.samefile(given):
            raise InputError(f"{out} is one of this command's inputs. Write to another file.")
        if is_table and given.resolve() in path.parents:
            raise InputError(
                f"{out} is in {given}, which is read as events. Write to another folder."
            )
    if path.is_file() and (is_model_file(path) or (is_table and holds_events(path))):
        kind = "a file of a saved model" if is_model_file(path) else "an event log"
        raise InputError(f"{out} is {kind}, so it is left as it is. Write to another file.")
