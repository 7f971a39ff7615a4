"""The rows of all inputs, as one event log and an account of every row."""

import warnings
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Any

import numpy as np
import polars as pl

from spectrarec.arrays import Ints, Mask
from spectrarec.data.behaviors import clean_name, guess_target, kind_of, require_behaviors
from spectrarec.data.events import EventLog
from spectrarec.data.histories import DAY, SECOND, Histories
from spectrarec.data.ids import Vocabulary
from spectrarec.data.reading import orders
from spectrarec.data.reading.behaviors import from_ratings
from spectrarec.data.reading.coding import Coded
from spectrarec.data.reading.columns import STAND_INS, Choice
from spectrarec.data.reading.inputs import Opened
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.people import identify
from spectrarec.data.reading.rows import Rows
from spectrarec.data.reading.values import FALSE
from spectrarec.errors import DataWarning, InputError, listing

_MOST_BEHAVIORS = 100
_REMEMBERED = ("user", "item", "behavior", "rating", "time", "date")
_OF_LINES = ("order", "quantity", "price", "status", "device")
_OF_THE_ORDER = ("user", *STAND_INS, "status", "payment", "cancelled")  # may stand on one line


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
    faults = _faults(columns, time, options, related)
    cancelled = _lines(columns, time, faults.get(orders.CANCELLED)) if related else []
    keep, dropped = _account(faults)
    dropped["repeated header"] = repeated_headers
    if not keep.any():
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items() if count)
        raise InputError(f"{reports[0].name}: There are no events in it ({reasons or 'no rows'}).")
    times = np.zeros(len(keep), np.int64) if time is None else _as_array(time)
    timed, time = time is not None, None
    if not keep.all():
        columns, times = {role: column.take(keep) for role, column in columns.items()}, times[keep]

    user, item = columns["user"], columns["item"]
    behaviors, position, problem = _behaviors(columns["behavior"], options, notes, related)
    events = user.codes, item.codes, position[columns["behavior"].codes], times
    history = _without_duplicates(Histories.collect(len(user.values), *events), behaviors, timed)
    dropped["duplicate"] = len(times) - len(history.item)
    has_lines = {"order", "quantity", "price"} & set(columns)
    log = EventLog(
        Vocabulary(user.values.cast(user.dtype), people.aliases),
        Vocabulary(item.values.cast(item.dtype)),
        behaviors,
        history,
        timed,
        options.rules,
        dated=not options.row_order,
        lines=orders.order_lines(history, history.find(*events), columns) if has_lines else None,
        columns={
            role: c.columns[0]
            for role, c in reports[0].columns.items()
            if role in _REMEMBERED or (c.why == "as given" and role in _OF_LINES)
        },
        reading=_how_to_read_more(options, reports[0]),
        mode=reduce(and_, (path.stat().st_mode for path in opened.files if path.is_file()), 0o666)
        | 0o600,
    ).compact()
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
        timeless = listing(each.name for each in inputs if each.time is None)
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


def with_ratings(columns: dict[str, Coded], options: ReadOptions) -> ReadOptions:
    """Replace the ratings in `columns` by behaviours. The options returned hold the thresholds."""
    rated, options = from_ratings(columns.pop("rating"), options)
    columns["behavior"] = columns["behavior"].or_else(rated) if "behavior" in columns else rated
    return options


def _faults(
    columns: dict[str, Coded], time: pl.Series | None, options: ReadOptions, related: bool
) -> dict[str, Mask]:
    """By reason, the rows that are no event. The behaviours in `columns` get their final names."""
    user, item = columns["user"], columns["item"]
    named = columns["behavior"] = columns["behavior"].map(_clean_names)
    faults = {
        "empty": user.missing & item.missing,
        "no user": user.missing,
        "no item": item.missing,
        "no behaviour": named.missing,
    }
    faults |= label_faults(columns)
    if {"quantity", "status", "payment", "cancelled", "returned"} & set(columns):
        target = clean_name(options.target or "buy")
        purchases = named.where(
            lambda n: (
                (kind_of(options.apply(n) or "") or (options.apply(n) == target and "buy")) == "buy"
            )
        )
        named, of_orders = orders.settle(
            columns, purchases & ~item.missing & ~user.missing, options
        )
        faults |= of_orders
    if not related:
        require_behaviors([*options.rename], named.values.to_list(), "--rename")
        require_behaviors(options.drop, [*named.values, *options.rename.values()], "--drop")
    columns["behavior"] = named
    if options.rename or options.drop:
        columns["behavior"] = named.map(
            lambda names: pl.Series([*map(options.apply, names)], dtype=pl.String)
        )
        faults["behaviour dropped on request"] = columns["behavior"].missing
    if options.drop_item:
        faults["item dropped on request"] = item.by_value(
            item.values.is_in(options.drop_item).to_numpy(), False
        )
        if not related and (unknown := set(options.drop_item) - set(item.values)):
            raise InputError(
                f"--drop-item names {listing(sorted(unknown))}, but there is no such item."
            )
    if time is not None and time.null_count():
        faults["no time"] = time.is_null().to_numpy()
    return faults


def label_faults(columns: dict[str, Coded]) -> dict[str, Mask]:
    if (label := columns.get("label")) is None:
        return {}
    return {
        "labelled 0": label.where(lambda text: text.lower() in FALSE),
        "no label": label.missing,
    }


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


def _clean_names(names: pl.Series) -> pl.Series:
    if len(names) > 20 * _MOST_BEHAVIORS:
        raise InputError(_too_many(names.to_list()))
    return pl.Series([clean_name(name) or None for name in names], dtype=pl.String)


def _too_many(names: list[str]) -> str:
    return (
        f"The behaviour column has {len(names):,} different values ({listing(names, 4)}). "
        "Name the right one with --behavior-column, or lessen them with --rename and --drop."
    )


def _account(faults: dict[str, Mask]) -> tuple[Mask, dict[str, int]]:
    """Each dropped row counts under its first fault."""
    keep, dropped = np.ones(len(faults["empty"]), bool), {}
    for reason in [*faults]:
        marks = faults.pop(reason)
        dropped[reason] = int(np.count_nonzero(keep & marks))
        keep &= ~marks
    return keep, dropped


def _behaviors(
    column: Coded, options: ReadOptions, notes: list[str], related: bool
) -> tuple[tuple[str, ...], Ints, str | None]:
    """The behaviours in order, the position of each value's, and why there is no target, if so."""
    counts = {
        name: count for name, count in zip(column.values, column.counts, strict=True) if count
    }
    names = sorted(counts, key=lambda name: (-counts[name], name))
    if len(names) > _MOST_BEHAVIORS:
        raise InputError(_too_many(names))
    found = ", ".join(f"{name!r} ({counts[name]:,})" for name in names)
    target, problem = options.target and clean_name(options.target), None
    if not target:
        target = guess_target(names)
        if target:
            notes.append(f"the target is taken to be {target!r}")
        else:
            problem = f"Say which behaviour to predict with --target. The behaviours are {found}."
    elif target not in names and not related:
        target = options.apply(target)
        if target not in names:
            problem = f"There are no {options.target!r} events. The behaviours are {found}."
    if not problem:
        names = [name for name in names if name != target] + [str(target)]
    position = np.array([names.index(n) if n in names else -1 for n in column.values], np.int16)
    return tuple(names), position, problem
