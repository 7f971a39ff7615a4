"""The rows of all inputs, as one event log and an account of every row."""

import warnings
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Any

import numpy as np
import polars as pl

from spectrarec.arrays import Ints, Mask
from spectrarec.data.behaviors import kind_of
from spectrarec.data.changes import compact
from spectrarec.data.events import EventLog
from spectrarec.data.histories import DAY, SECOND, Histories
from spectrarec.data.ids import Vocabulary
from spectrarec.data.reading import orders
from spectrarec.data.reading.behaviors import (
    in_order,
    with_ratings,
)
from spectrarec.data.reading.coding import Coded
from spectrarec.data.reading.columns import ANONYMOUS_ROLES, Choice
from spectrarec.data.reading.faults import faults_of, kept_rows
from spectrarec.data.reading.inputs import Opened
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.people import identify
from spectrarec.data.reading.rows import Rows
from spectrarec.errors import DataWarning, InputError
from spectrarec.text import quoted

_REMEMBERED = ("user", "item", "behavior", "rating", "time", "date")
_OF_LINES = ("order", "quantity", "price", "status", "device")
_OF_THE_ORDER = (
    "user",
    *ANONYMOUS_ROLES,
    "status",
    "payment",
    "cancelled",
)  # may stand on one line


@dataclass(frozen=True)
class InputReport:
    name: str
    columns: dict[str, Choice]
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Reading:
    """Rows read = events kept + rows dropped. A row counts once for each of its items or flags."""

    log: EventLog
    inputs: list[InputReport]
    skipped: dict[str, str]
    dropped: dict[str, int]
    notes: list[str]
    target_problem: str | None  # set if no target could be chosen; the log's is then arbitrary
    links: dict[str, int]
    fees: dict[str, int]
    cancelled: list[tuple[str, str, int]]  # the user, item and time of each such line

    @property
    def rows(self) -> int:
        return len(self.log) + sum(self.dropped.values())


def assemble(opened: Opened, options: ReadOptions, related: bool = False) -> Reading:
    """`related` events are a model's validation or test, where the target may be absent."""
    reports = [InputReport(each.name, each.chosen, each.notes) for each in opened.rows]
    repeated_headers, notes = sum(each.repeated_headers for each in opened.rows), []
    columns, time = joined(opened.rows, options)
    opened.rows.clear()  # so that each column is freed as soon as it is replaced
    if options.row_order:
        notes.append("the order of the rows is taken as the time")
    if "rating" in columns:
        options = with_ratings(columns, options)
        notes.append(
            f"ratings up to {options.dislike_at:g} are dislike; from {options.like_at:g}, like"
        )
    people = identify(columns)
    columns["user"] = people.user
    faults = faults_of(columns, time, options, related)
    cancelled = _lines(columns, time, faults.get(orders.CANCELLED)) if related else []
    keep, dropped = kept_rows(faults)
    dropped["repeated header"] = repeated_headers
    if not keep.any():
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items() if count)
        raise InputError(f"{reports[0].name}: There are no events in it ({reasons or 'no rows'}).")
    times = np.zeros(len(keep), np.int64) if time is None else _as_array(time)
    timed, time = time is not None, None
    if not keep.all():
        columns, times = {role: column.take(keep) for role, column in columns.items()}, times[keep]

    user, item = columns["user"], columns["item"]
    behaviors, position, problem = in_order(columns["behavior"], options, notes, related)
    events = user.codes, item.codes, position[columns["behavior"].codes], times
    history = _without_duplicates(Histories.collect(len(user.values), *events), behaviors, timed)
    dropped["duplicate"] = len(times) - len(history.item)
    has_lines = {"order", "quantity", "price"} & set(columns)
    log = compact(
        EventLog(
            Vocabulary(user.values.cast(user.dtype), people.aliases),
            Vocabulary(item.values.cast(item.dtype)),
            behaviors,
            history,
            timed,
            options.rules,
            dated=not options.row_order,
            lines=orders.order_lines(history, history.find(*events), columns)
            if has_lines
            else None,
            columns={
                role: c.columns[0]
                for role, c in reports[0].columns.items()
                if role in _REMEMBERED or (c.why == "as given" and role in _OF_LINES)
            },
            reading=_how_to_read_more(options, reports[0]),
            mode=reduce(
                and_, (path.stat().st_mode for path in opened.files if path.is_file()), 0o666
            )
            | 0o600,
        )
    )
    fees = orders.fee_lines(item, columns.get("title")) if has_lines else {}
    dropped = {reason: count for reason, count in dropped.items() if count}
    return Reading(
        log, reports, opened.skipped, dropped, notes, problem, people.counts, fees, cancelled
    )


def _how_to_read_more(options: ReadOptions, report: InputReport) -> dict[str, str]:
    """What one day's file is too short to show. Columns that were named are in `log.columns`."""
    given = options.model_dump(exclude_defaults=True)
    declined = {name: v for name, v in given.items() if name.endswith("_column") and v == "none"}
    layout = {name: given[name] for name in ("header", "encoding", "separator") if name in given}
    spelled = (n.removeprefix("times like ") for n in report.notes if n.startswith("times like "))
    return declined | layout | dict(zip(["earlier_format"], spelled, strict=False))


def _lines(columns: dict[str, Coded], time: pl.Series | None, marks: Mask | None) -> list[Any]:
    if marks is None or time is None:
        return []
    user, item = columns["user"], columns["item"]
    rows = np.flatnonzero(marks & ~user.missing & ~item.missing & time.is_not_null().to_numpy())
    return [
        *zip(user.values[user.codes[rows]], item.values[item.codes[rows]], time[rows], strict=True)
    ]


def warn_of_losses(reading: Reading) -> None:
    lost = [
        f"{n:,} with {reason}" for reason, n in reading.dropped.items() if reason.startswith("no ")
    ]
    if lost:
        message = f"Of {reading.rows:,} rows, these are left out: {', '.join(lost)}."
        warnings.warn(message, DataWarning, stacklevel=3)


def joined(inputs: list[Rows], options: ReadOptions) -> tuple[dict[str, Coded], pl.Series | None]:
    """All inputs' columns and times, with what an order's first line says on its other lines."""
    inputs = [each for each in inputs if each.height] or inputs[:1]
    roles = dict.fromkeys(role for each in inputs for role in each.columns)
    columns = {
        role: Coded.concat(
            [each.columns.get(role, Coded.constant(None, each.height)) for each in inputs]
        )
        for role in roles
    }
    times = [each.time for each in inputs if each.time is not None]
    time = pl.concat(times) if times else None
    if options.row_order:
        time = pl.int_range(sum(each.height for each in inputs), eager=True) * SECOND
    elif 0 < len(times) < len(inputs):
        timeless = quoted(each.name for each in inputs if each.time is None)
        raise InputError(
            f"Some files have times and some do not ({timeless}). Add the missing times, "
            "or ignore all of them with --time-column none."
        )
    if (order := columns.get("order")) is not None:
        for role in _OF_THE_ORDER:
            if role in columns and (missing := columns[role].missing).any():
                columns[role] = columns[role].take(
                    orders.first_lines(order, columns[role].codes, ~missing)
                )
        if time is not None and time.null_count():
            time = time.gather(
                orders.first_lines(order, _as_array(time), time.is_not_null().to_numpy())
            )
    return columns, time


def _as_array(time: pl.Series) -> Ints:
    """NumPy asks for huge pages, so it joins the chunks several times as fast as Polars does."""
    return np.concatenate([chunk.fill_null(0).to_numpy() for chunk in time.get_chunks()])


def _without_duplicates(history: Histories, behaviors: tuple[str, ...], timed: bool) -> Histories:
    """With dates but no hours, the same view twice is two views, not one row logged twice."""
    time = history.time
    whole_days = (
        timed and not ((time[:1000] - time[0]) % DAY).any() and not ((time - time[0]) % DAY).any()
    )
    may_repeat = [whole_days and kind_of(name) != "refund" for name in behaviors[:-1]]
    return history.without_repeats(np.array([*may_repeat, False]))
