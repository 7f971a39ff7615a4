"""Reading the events that come with a request."""

import os
from typing import Any, NamedTuple

import numpy as np

from spectrarec.data.events import BEHAVIOR, ITEM, TIME, USER, EventLog
from spectrarec.data.reading.assembly import joined
from spectrarec.data.reading.behaviors import with_ratings
from spectrarec.data.reading.coding import Coded
from spectrarec.data.reading.faults import label_faults
from spectrarec.data.reading.inputs import open_rows
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.orders import classify_lines
from spectrarec.data.reading.people import identify
from spectrarec.data.reading.reader import options_like
from spectrarec.data.reading.times import parse_moment
from spectrarec.errors import InputError

_FIELDS = {USER, ITEM, BEHAVIOR, TIME}
_forked = False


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
    if _forked:
        raise InputError(
            "Polars cannot read a table in a forked process. Give the events as a list of dicts "
            'with item_id and behavior, or start the process with the method "spawn".'
        )
    source = source.to_frame() if isinstance(source, EventLog) else source
    options = options_like(log, options)
    inputs = open_rows(source, options, ("item",), log.columns, name_behaviors=None).rows
    columns, time = joined(inputs, options)
    if "rating" in columns:
        with_ratings(columns, options)
    rows = len(columns["item"])
    if "behavior" not in columns:
        if (~log.feedback.of_kind("refund")[: len(log.behaviors)]).sum() > 1 and rows:
            raise InputError(f"{inputs[0].name}: Fresh events need a behavior column.")
        columns["behavior"] = Coded.constant(log.target, rows)
    purchases = columns["behavior"].where(lambda name: log.known_name(name) == log.target)
    behavior, faults = classify_lines(columns, purchases, options)
    faults |= label_faults(columns)
    keep = ~np.logical_or.reduce([columns["item"].missing, *faults.values()])
    user = identify(columns).user if "user" in columns else Coded.constant(None, rows)
    user, item, behavior = (column.take(keep) for column in (user, columns["item"], behavior))
    for name, column in ((USER, user), (BEHAVIOR, behavior)):
        if column.missing.any() and (column is behavior or not column.missing.all()):
            raise InputError(f"{column.missing.sum():,} of the fresh events have no {name}.")
    texts = (c.by_value(np.array(c.values.to_list(), object), None) for c in (user, item, behavior))
    return [
        *map(
            Record,
            *texts,
            [None] * rows if time is None else time.filter(keep).to_list(),
            strict=True,
        )
    ]


def _note_fork() -> None:
    global _forked
    _forked = True


if hasattr(
    os, "register_at_fork"
):  # the child has none of Polars' threads, and would wait for ever
    os.register_at_fork(after_in_child=_note_fork)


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
