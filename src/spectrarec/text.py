"""Tables as plain text."""

from collections.abc import Iterable, Sequence

_WIDEST = 10_000  # a narrow terminal wraps a long line itself; no cell is ever cut short


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> str:
    """The first `left` columns are aligned left, and the others right."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [
        Column(Text(name), justify="left" if n < left else "right") for n, name in enumerate(header)
    ]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(Text, row))  # as Text, so that an id is never read as markup
    console = Console(width=_WIDEST, color_system=None, force_jupyter=False)
    with console.capture() as captured:
        console.print(table)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())
