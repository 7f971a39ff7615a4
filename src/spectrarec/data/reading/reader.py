"""The reader's entrances."""

from dataclasses import replace
from typing import Any

import polars as pl

from spectrarec.data.behaviors import clean_name
from spectrarec.data.events import BEHAVIOR, ITEM, TIME, USER, EventLog
from spectrarec.data.reading.assembly import Reading, assemble, warn_of_losses
from spectrarec.data.reading.coding import clean_ids
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.rows import Rows, rows_of_source
from spectrarec.data.reading.sources import open_sources, published_split
from spectrarec.errors import InputError


def read_events(source: Any, target: str | None = None, **options: Any) -> EventLog:
    """Read files, a folder, or a Polars, pandas or Arrow table into one event log.

    The options are those of the command line, such as `user_column` or `rename`;
    docs/reference.md lists them.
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
    return assemble(_rows(source, options, ("user", "item")), options)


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
    options = _like(log, options)
    if published_split(source, "valid") or published_split(source, "test"):
        folder, source = source, published_split(source, part)
        if source is None:
            raise InputError(f"The benchmark folder {folder} has no {part} file.")
    return require_target(assemble(_rows(source, options, ("user", "item")), options, related=True))


def read_fresh(source: Any, log: EventLog, options: ReadOptions | None = None) -> pl.DataFrame:
    """Fresh events, in their own order, with ids as text. Users and times may be missing."""
    schema = {ITEM: pl.String, BEHAVIOR: pl.String, TIME: pl.Int64}
    if isinstance(source, list | tuple) and not source:
        return pl.DataFrame(schema=schema | {TIME: pl.Datetime("us")})
    frames = []
    source = source.to_frame() if isinstance(source, EventLog) else source
    for rows in _rows(source, _like(log, options), ("item",)):
        frame = rows.frame
        if BEHAVIOR not in frame and len(log.behaviors) > 1:
            raise InputError(f"{rows.name}: Fresh events need a behavior column.")
        frames.append(
            frame if BEHAVIOR in frame else frame.with_columns(pl.lit(log.target).alias(BEHAVIOR))
        )
    frame = pl.concat([*frames, pl.DataFrame(schema=schema)], how="diagonal_relaxed")
    frame = frame.with_columns(
        clean_ids(frame[n].cast(pl.String)) for n in (USER, ITEM) if n in frame
    )
    if USER in frame and not frame[USER].count():
        frame = frame.drop(USER)
    frame = frame.filter(pl.col(ITEM).is_not_null())
    for name in (USER, BEHAVIOR):
        if name in frame and frame[name].null_count():
            raise InputError(f"{frame[name].null_count():,} of the fresh events have no {name}.")
    return frame.with_columns(pl.col(TIME).cast(pl.Datetime("us")))


def read_ids(source: Any, role: str, options: ReadOptions | None = None) -> list[str]:
    """The ids in a table's `user` or `item` column."""
    given = {} if options is None else options.model_dump(include={"encoding", "separator"})
    others = {f"{other}_column": "none" for other in ("behavior", "time", "rating")}
    ids: list[str] = []
    for rows in _rows(source, ReadOptions.parse(given | others), (role,)):
        if rows.columns[role].why == "by its position":
            raise InputError(f"{rows.name}: Its first line must name the column: {role}_id.")
        ids += clean_ids(rows.frame[f"{role}_id"].cast(pl.String)).drop_nulls().to_list()
    return ids


def _rows(source: Any, options: ReadOptions, needed: tuple[str, ...]) -> list[Rows]:
    return [rows_of_source(each, options, needed) for each in open_sources(source, options)]


def _like(log: EventLog, options: ReadOptions | None) -> ReadOptions:
    given = {} if options is None else options.model_dump(exclude_defaults=True)
    return ReadOptions.parse(log.rules.model_dump() | given | {"target": log.target})
