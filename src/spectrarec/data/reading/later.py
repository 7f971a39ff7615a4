"""Reading the events that update a model, in the way that its own were read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from spectrarec.arrays import Mask
from spectrarec.data.behavior_mapping import behavior_position, warns_if_skipped
from spectrarec.data.behaviors import kind_in, kind_of
from spectrarec.data.changes import compact, without_events
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Histories
from spectrarec.data.ids import none_known
from spectrarec.data.lines import NO_LINES
from spectrarec.data.reading.assembly import assemble, warn_of_losses
from spectrarec.data.reading.inputs import open_rows
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.people import PLACEHOLDERS
from spectrarec.data.reading.reader import options_like
from spectrarec.errors import InputError
from spectrarec.text import quoted

_FEWEST_STRANGE_ITEMS = 20  # fewer may all be new


Cancelled = list[tuple[str, str, int]]  # the user, item and time of purchases that are void


class Later(NamedTuple):
    log: EventLog  # with the behaviours of the model's
    cancelled: Cancelled
    skipped: dict[str, int]  # the events of each behaviour that the model has no place for


def read_later(source: Any, log: EventLog, given: ReadOptions | None = None) -> Later:
    if not log.dated:
        raise InputError(
            "This model took the order of its rows for the time, so it cannot tell new events "
            "from those it has. Train it again on all of them."
        )
    cancelled: Cancelled = []
    if not isinstance(source, EventLog):
        chosen = {**log.reading, **(given.model_dump(exclude_defaults=True) if given else {})}
        chosen |= {} if log.timed else {"time_column": "none"}
        chosen.pop("earlier_format", None)
        options = options_like(log, ReadOptions.parse(chosen))
        rows = open_rows(source, options, ("user", "item"), log.columns, partial(_by_name, log))
        warn_of_losses(reading := assemble(rows, options, related=True))
        source, cancelled = reading.log, reading.cancelled
    if log.timed and not source.timed:
        raise InputError("The model's events have times, and these have none. Name --time-column.")
    active = source.items.select(np.flatnonzero(source.item_events)).text
    if len(active) >= _FEWEST_STRANGE_ITEMS and (log.items.find(active) < 0).all():
        raise InputError(
            f"{none_known('the new events', active, log.items)} If the column is wrong, name it "
            "with --item-column; if the ids have changed, train again."
        )
    return _in_terms_of(log, source, cancelled)


def _by_name(log: EventLog, stems: Sequence[str], options: ReadOptions) -> list[str]:
    """The behaviour of each file that has no column for it. A lone `views.csv` is no purchases."""
    others = [name for name in log.behaviors[:-1] if kind_of(name) != "refund"]

    def behavior(stem: str) -> str:
        if not stem or options.behavior_column == "none":
            return log.target
        if stem in (*log.behaviors, *options.rename, *options.drop):
            return stem
        kind = kind_of(stem) or kind_in(stem)
        if others and not kind:
            raise InputError(
                f"It is not clear which of {quoted(log.behaviors)} the rows of {stem!r} are. "
                "Give them a behavior column, or name the file for one."
            )
        return kind if kind and (others or kind not in ("buy", kind_of(log.target))) else log.target

    return [*map(behavior, stems)]


def _in_terms_of(log: EventLog, later: EventLog, cancelled: Cancelled) -> Later:
    history, feedback = later.history, later.feedback
    # An export that now says "refunded" gives that line as a return of nothing.
    quantity = (later.lines or NO_LINES).get("quantity", len(later))
    void = np.flatnonzero(feedback.of_kind("refund")[history.behavior] & (quantity == 0))
    ids = later.users.take(history.row[void]), later.items.take(history.item[void])
    cancelled = [*cancelled, *zip(*ids, history.time[void].tolist(), strict=True)]

    position = np.array([behavior_position(log, name) for name in later.behaviors], np.int16)
    position[position >= len(log.behaviors)] = -1
    unread: Mask = position[history.behavior] < 0
    counts = Counter(history.behavior[unread].tolist())
    skipped = {
        later.behaviors[n]: c
        for n, c in counts.items()
        if warns_if_skipped(log, later.behaviors[n])
    }
    # One day's rows are too few to show that such an id stands for every guest.
    guests = later.users.find(name for name in PLACEHOLDERS if name not in log.users)
    later = without_events(later, unread | np.isin(history.row, guests))

    history = later.history
    events = history.row, history.item, position[history.behavior], history.time
    renamed, lines = Histories.collect(len(history), *events), later.lines
    if lines is not None:
        lines = lines.select(np.argsort(renamed.find(*events), kind="stable"))
    later = replace(later, behaviors=log.behaviors, history=renamed, lines=lines, catalogue=None)
    return Later(compact(later), cancelled, skipped)


def void_purchases(log: EventLog, cancelled: Cancelled) -> Mask:
    """[events]: the log's purchases that a later export says were cancelled."""
    marks = np.zeros(len(log), bool)
    if cancelled:
        users, items, times = zip(*cancelled, strict=True)
        user, item, history = log.users.find(users), log.items.find(items), log.history
        known = (user >= 0) & (item >= 0)
        user, item, time = user[known], item[known], np.array(times)[known]
        at = history.find(user, item, np.full(len(user), log.target_index), time)
        at = at.clip(max=len(log) - 1)
        same = (history.row[at] == user) & (history.item[at] == item) & (history.time[at] == time)
        marks[at[same & log.is_target[at]]] = True
    return marks
