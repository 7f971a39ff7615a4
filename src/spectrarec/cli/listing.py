"""The filters and output options that the commands which list items have in common."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spectrarec.cli import params
from spectrarec.cli.inputs import read_id_list
from spectrarec.cli.output import deliver, is_for_reading, require_table_output, tell
from spectrarec.data.reading.options import ReadOptions
from spectrarec.errors import InputError
from spectrarec.models.registry import load

if TYPE_CHECKING:
    import polars as pl

    from spectrarec.data.events import EventLog
    from spectrarec.models.base import Recommender


@dataclass(frozen=True)
class Output:
    out: Annotated[
        Path | None,
        typer.Option(
            help="A .csv, .parquet, .json or .xlsx file. Default: print, as CSV if piped."
        ),
    ] = None
    out_table: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Replace this table.", rich_help_panel="Databases"),
    ] = None
    database: params.Database = None
    as_json: params.AsJson = False

    def open(self, folder: Path, device: str, *inputs: Path | None) -> Recommender[Any]:
        """The model, once it is clear that the output can be written."""
        from spectrarec.storage.databases.address import Address

        if self.out and self.out_table:
            raise InputError("Give --out or --out-table, not both.")
        if self.out_table and (file := Address.of(self.database).file) and not file.exists():
            tell(f"Note: there is no database {file}, so a new one is made.")
        require_table_output(self.out, inputs)
        return load(folder, device)

    @property
    def is_for_reading(self) -> bool:
        return not self.out_table and is_for_reading(self.out, self.as_json)

    def deliver(self, table: pl.DataFrame) -> None:
        self.deliver_parts([table])

    def deliver_parts(self, parts: Iterable[pl.DataFrame]) -> None:
        import polars as pl

        from spectrarec.storage.databases.tables import write_table

        if self.out_table:
            write_table(table := pl.concat(parts), self.out_table, self.database)
            tell(f"Wrote {table.height:,} rows to the table {self.out_table}.")
        else:
            deliver(parts, self.out, self.as_json)


@dataclass(frozen=True, kw_only=True)
class Listing(Output):
    reading: ReadOptions
    allow: Annotated[Path | None, typer.Option(help="List only these: a table with item_id.")] = (
        None
    )
    deny: Annotated[Path | None, typer.Option(help="Never list these: a table with item_id.")] = (
        None
    )
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="CONDITION", help="As category=tea or 'price<=20'. Repeatable."),
    ] = None
    max_per: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=N", help="At most N items with one value. Repeatable."),
    ] = None
    include_out_of_stock: Annotated[
        bool, typer.Option("--include-out-of-stock", help="List what is out of stock, too.")
    ] = False
    show: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN,...", help="Add the catalogue's columns.")
    ] = None

    def open(self, folder: Path, device: str, *inputs: Path | None) -> Recommender[Any]:
        return super().open(folder, device, *inputs, self.allow, self.deny)

    def filters(self, log: EventLog) -> dict[str, Any]:
        from spectrarec.pipeline.caps import parse_caps
        from spectrarec.pipeline.shown import shown_columns

        show, title = self.show or [], log.catalogue and log.catalogue.role("title")
        if title and self.is_for_reading and title not in shown_columns(log, show).values():
            show = [title.values.name, *show]
        return {
            "allow": read_id_list(self.allow, "item", log, self.reading),
            "deny": read_id_list(self.deny, "item", log, self.reading),
            "where": self.where,
            "max_per": parse_caps(self.max_per or []),
            "include_out_of_stock": self.include_out_of_stock,
            "show": show,
        }

    def for_user(
        self, log: EventLog, events: Path | None, exclude_seen: Any, at: Any, explain: bool
    ) -> dict[str, Any]:
        from spectrarec.data.reading.fresh import read_fresh

        fresh = None if events is None else read_fresh(events, log, self.reading)
        own = {"events": fresh, "exclude_seen": exclude_seen, "at": at, "explain": explain}
        return self.filters(log) | own


def with_listing_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each field of `Listing`, gathered in `listing`."""
    without = (*params.SET_BY_MODEL, "row_order")
    return params.with_reading_options(without=without)(
        params.gathering(Listing, "listing")(command)
    )
