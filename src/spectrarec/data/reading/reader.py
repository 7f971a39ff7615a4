"""The reader's entrances."""

from dataclasses import replace
from typing import Any

import polars as pl

from spectrarec.data.behaviors import clean_name
from spectrarec.data.events import EventLog
from spectrarec.data.reading.assembly import Reading, assemble, warn_of_losses
from spectrarec.data.reading.coding import clean_ids
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.rows import Rows, rows_of_input
from spectrarec.data.reading.sources import open_inputs, published_split
from spectrarec.errors import InputError


def read_events(source: Any, target: str | None = None, **options: Any) -> EventLog:
    """Read files, a folder, or a Polars, pandas or Arrow table into one event log.

    Args:
        source: One path or several, a table, a dict of columns or a list of rows.
        target: The behaviour to predict. By default, an unmistakable name for a purchase.
        **options: Those of the command line, where a file does not speak for itself:
            `user_column`, `item_column`, `behavior_column`, `time_column`, `rating_column`,
            `time_format`, `year`, `row_order`, `encoding`, `separator`, `rename`, `drop`,
            `dislike_at` and `like_at`.
    """
    if isinstance(source, EventLog):
        if not options and (target is None or clean_name(target) == source.target):
            return source
        options = {"target": target or source.target, **options}
        reading = read(source.to_frame(), ReadOptions.parse(options))
        return replace(
            require_target(reading),
            rules=source.rules.then(reading.log.rules),
            simulated=source.simulated,
        )
    return require_target(read(source, ReadOptions.parse({"target": target, **options})))


def read(source: Any, options: ReadOptions) -> Reading:
    """The log, with an account of how it was read."""
    return assemble(read_rows(source, options, ("user", "item")), options)


def require_target(reading: Reading) -> EventLog:
    if reading.target_problem:
        raise InputError(reading.target_problem)
    warn_of_losses(reading)
    return reading.log


def read_related(
    source: Any, log: EventLog, part: str, options: ReadOptions | None = None
) -> EventLog:
    """The `valid` or `test` events, with the target and the behaviour rules of `log`."""
    if isinstance(source, EventLog):
        return source
    options = options_like(log, options)
    if published_split(source, "valid") or published_split(source, "test"):
        folder, source = source, published_split(source, part)
        if source is None:
            raise InputError(f"The benchmark folder {folder} has no {part} file.")
    return require_target(
        assemble(read_rows(source, options, ("user", "item")), options, related=True)
    )


def read_ids(source: Any, role: str, options: ReadOptions | None = None) -> list[str]:
    """The ids in a table's `user` or `item` column."""
    given = {} if options is None else options.model_dump(include={"encoding", "separator"})
    others = {f"{other}_column": "none" for other in ("behavior", "time", "rating")}
    ids: list[str] = []
    for rows in read_rows(source, ReadOptions.parse(given | others), (role,)):
        if rows.columns[role].why == "by its position":
            raise InputError(f"{rows.name}: Its first line must name the column: {role}_id.")
        ids += clean_ids(rows.frame[f"{role}_id"].cast(pl.String)).drop_nulls().to_list()
    return ids


def read_rows(source: Any, options: ReadOptions, needed: tuple[str, ...]) -> list[Rows]:
    return [rows_of_input(each, options, needed) for each in open_inputs(source, options)]


def options_like(log: EventLog, options: ReadOptions | None) -> ReadOptions:
    given = {} if options is None else options.model_dump(exclude_defaults=True)
    return ReadOptions.parse(log.rules.model_dump() | given | {"target": log.target})
