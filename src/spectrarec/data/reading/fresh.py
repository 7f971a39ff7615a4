"""Reading the events that come with a request."""

from typing import Any, NamedTuple

import polars as pl

from spectrarec.data.events import BEHAVIOR, ITEM, TIME, USER, EventLog
from spectrarec.data.reading.coding import clean_ids
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.reader import options_like, read_rows
from spectrarec.data.reading.times import parse_moment
from spectrarec.errors import InputError

_FIELDS = {USER, ITEM, BEHAVIOR, TIME}


class Record(NamedTuple):
    """One event, with its ids as text. In one input, either all have a user or none has."""

    user: str | None
    item: str
    behavior: str
    time: int | None


def read_fresh(source: Any, log: EventLog, options: ReadOptions | None = None) -> list[Record]:
    """Fresh events in their own order, from a file, a table or a list of dicts."""
    if isinstance(source, list | tuple):
        if all(isinstance(event, Record) for event in source):
            return [*source]
        if (records := _plain_records(source)) is not None:
            return records
    frames = []
    source = source.to_frame() if isinstance(source, EventLog) else source
    for rows in read_rows(source, options_like(log, options), ("item",)):
        frame = rows.frame
        if BEHAVIOR not in frame and len(log.behaviors) > 1:
            raise InputError(f"{rows.name}: Fresh events need a behavior column.")
        frames.append(
            frame if BEHAVIOR in frame else frame.with_columns(pl.lit(log.target).alias(BEHAVIOR))
        )
    schema = {USER: pl.String, ITEM: pl.String, BEHAVIOR: pl.String, TIME: pl.Int64}
    frame = pl.concat([pl.DataFrame(schema=schema), *frames], how="diagonal_relaxed")
    frame = frame.with_columns(clean_ids(frame[name]) for name in (USER, ITEM))
    frame = frame.filter(pl.col(ITEM).is_not_null())
    for name in (USER, BEHAVIOR) if frame[USER].count() else (BEHAVIOR,):
        if missing := frame[name].null_count():
            raise InputError(f"{missing:,} of the fresh events have no {name}.")
    return [*map(Record._make, frame.iter_rows())]


def _plain_records(events: list[Any] | tuple[Any, ...]) -> list[Record] | None:
    """Dicts as the HTTP service takes them need no table, and no search for its columns.

    None for anything else, which is then read as a table.
    """
    records = []
    for event in events:
        if not isinstance(event, dict) or not event.keys() <= _FIELDS:
            return None
        user, item, behavior = (_text(event.get(name)) for name in (USER, ITEM, BEHAVIOR))
        if not (item and behavior) or (USER in event) != bool(user):
            return None
        try:
            time = None if event.get(TIME) is None else parse_moment(event[TIME])
        except InputError:
            return None
        records.append(Record(user, item, behavior, time))
    return records if len({record.user is None for record in records}) == 1 else None


def _text(value: object) -> str | None:
    return str(value).strip() if type(value) in (str, int) else None
