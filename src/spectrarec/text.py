"""Text for people: tables, lists of names, and addresses without their passwords."""

import re
from collections.abc import Iterable, Sequence

_WIDEST = 10_000  # a narrow terminal wraps a long line itself; no cell is ever cut short


def format_table(header: Sequence[str], rows: Iterable[Iterable[str]], left: int = 1) -> str:
    """The first `left` columns are aligned left, and the others right."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [
        Column(Text(name), justify="left" if n < left else "right") for n, name in enumerate(header)
    ]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        # As Text, an id is never read as markup; nor may a title steer the terminal.
        table.add_row(*(Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", cell)) for cell in row))
    console = Console(width=_WIDEST, color_system=None, force_jupyter=False)
    with console.capture() as captured:
        console.print(table)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def without_passwords(text: str) -> str:
    """For what a user typed, in case it holds a database's address. A path has only one slash."""
    return re.sub(r"(\w:/+[^:/@\s]*:)\S*(?=@)|(password=)[^&\s]*", r"\1\2***", text)


def quoted(names: Iterable[object], limit: int = 12) -> str:
    """Quote names for a message, shortening a long list."""
    texts = [repr(str(name)) for name in names]
    more = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return (", ".join(texts[:limit]) + more) or "none"
