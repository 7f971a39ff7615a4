"""Results go to standard output, and everything else to standard error."""

import json
import sys
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spectrarec.text import format_table

if TYPE_CHECKING:
    import polars as pl


def tell(message: str) -> None:
    print(message, file=sys.stderr)


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=1))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> None:
    print(textwrap.indent(format_table(header, rows, left), "  "))


def deliver(table: "pl.DataFrame", out: Path | None, as_json: bool) -> None:
    from spectrarec.storage.tables import as_plain_text, write_table

    if out is not None:
        write_table(table, out)
        tell(f"Wrote {table.height:,} rows to {out}.")
    elif as_json:
        print(table.write_json())
    else:
        sys.stdout.write(as_plain_text(table).write_csv())


def require_apart(out: Path | None, inputs: Iterable[Path | None]) -> None:
    """An output must not replace one of the command's own inputs."""
    from spectrarec.errors import InputError

    if out and any(given and given.resolve() == out.resolve() for given in inputs):
        raise InputError(f"{out} is one of this command's inputs. Write to another file.")
