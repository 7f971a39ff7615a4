"""Results go to standard output, and everything else to standard error."""

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl

_WIDEST_TABLE = 10_000


def tell(message: str) -> None:
    print(message, file=sys.stderr)


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=1))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> None:
    """The first `left` columns are aligned left, and the others right."""
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Column, Table
    from rich.text import Text

    columns = [
        Column(Text(name), justify="left" if n < left else "right") for n, name in enumerate(header)
    ]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(Text, row))  # as Text, so that an id is never read as markup
    # A narrow terminal wraps a long line itself; no cell is ever cut short.
    Console(width=_WIDEST_TABLE).print(Padding(table, (0, 0, 0, 2), expand=False))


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
