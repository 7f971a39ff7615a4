"""Where a command's events and catalogue come from: files, or queries on a database."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spectrarec.cli import params
from spectrarec.data.reading.options import ReadOptions
from spectrarec.errors import InputError

if TYPE_CHECKING:
    from spectrarec.data.events import EventLog
    from spectrarec.data.reading.assembly import Reading

_PANEL = "Databases"


@dataclass(frozen=True)
class Sources:
    reading: ReadOptions
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="Event files, or a folder of them.", metavar="FILE..."),
    ] = None
    items: Annotated[
        Path | None, typer.Option(help="The catalogue: a product table with any columns.")
    ] = None
    items_column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ROLE=NAME",
            help="The catalogue's column for id, title, description, category, brand, tags, price "
            "or stock; or none. Repeatable.",
        ),
    ] = None
    query: Annotated[
        str | None,
        typer.Option(
            metavar="SQL", help="Read the events with this query.", rich_help_panel=_PANEL
        ),
    ] = None
    items_query: Annotated[
        str | None,
        typer.Option(metavar="SQL", help="Read the catalogue with this.", rich_help_panel=_PANEL),
    ] = None
    database: params.Database = None

    def __post_init__(self) -> None:
        if (self.files and self.query) or (self.items and self.items_query):
            raise InputError("Give a file or a query, not both.")
        if self.items_column and not (self.items or self.items_query):
            raise InputError("--items-column is about the catalogue. Give that with --items FILE.")

    @property
    def paths(self) -> list[Path | None]:
        return [*(self.files or ()), self.items]

    def events(self) -> Any:
        """What the reader takes; None if no events were named."""
        return self._queried(self.query) if self.query else self.files or None

    def products(self) -> Any:
        return self._queried(self.items_query) if self.items_query else self.items

    @property
    def item_options(self) -> dict[str, Any]:
        columns = params.pairs(self.items_column, "--items-column", "ROLE=NAME")
        return {"columns": columns, "encoding": self.reading.encoding}

    def read(self) -> Reading:
        from spectrarec.data.reading.reader import read

        if (events := self.events()) is None:
            raise InputError("Name the events: a FILE, or a database's with --query.")
        return read(events, self.reading)

    def completed(self, log: EventLog) -> EventLog:
        """`restricted`, and with the catalogue."""
        from spectrarec.data.products.reader import read_items, with_items

        log = self.restricted(log)
        if (products := self.products()) is None:
            return log
        return with_items(log, read_items(products, log, **self.item_options))

    def restricted(self, log: EventLog) -> EventLog:
        """No more readable than the file of a database that is queried."""
        from spectrarec.storage.databases.address import Address

        if (self.query or self.items_query) and (file := Address.of(self.database).file):
            return replace(log, mode=log.mode & file.stat().st_mode | 0o600)
        return log

    def _queried(self, query: str) -> Any:
        from spectrarec.storage.databases.tables import read_query

        return read_query(query, self.database)


def with_sources(
    *, without: tuple[str, ...] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the fields of `Sources` and the reader's options, gathered in `sources`."""
    gathering, reading = params.gathering(Sources, "sources"), params.with_reading_options
    return lambda command: reading(without=without)(gathering(command))
