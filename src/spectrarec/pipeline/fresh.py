"""Fresh events: those that come with a request, and that the model has not learned from."""

import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from spectrarec.data.behaviors import kind_of
from spectrarec.data.events import EventLog
from spectrarec.data.histories import DAY, SECOND, Histories
from spectrarec.data.ids import UNKNOWN

_NEAREST_KIND: dict[str | None, str] = {"click": "view", "wishlist": "cart"}


class FreshEvent(NamedTuple):
    row: int  # of the request
    item: Any  # an id
    behavior: str
    time: int | None


class Skipped(NamedTuple):
    """What the model has never seen, and so cannot read."""

    items: list[str]
    behaviors: list[str]


def fresh_histories(
    log: EventLog, rows: int, events: Iterable[FreshEvent]
) -> tuple[Histories, Skipped]:
    """The events in the model's positions. Behaviours are positions in `log.feedback.names`."""
    columns: list[Any] = [*zip(*events, strict=True)] or [()] * 4
    row, ids, names, times = columns
    positions = {name: _behavior_position(log, name) for name in dict.fromkeys(names)}
    behavior = np.array([positions[name] for name in names], np.int16)
    item = log.items.find(ids)
    times = _with_missing_times(log, row, times) if log.timed else [0] * len(row)
    arrays = [np.array(row, np.int32), item, behavior, np.array(times, np.int64)]
    unknown = [str(ids[n]) for n, position in enumerate(item.tolist()) if position == UNKNOWN]
    if unknown or UNKNOWN in positions.values():
        keep = (item != UNKNOWN) & (behavior != UNKNOWN)
        arrays = [array[keep] for array in arrays]
    unread = [n for n, p in positions.items() if p == UNKNOWN and _is_news(log, n)]
    return Histories.collect(rows, *arrays), Skipped([*dict.fromkeys(unknown)], unread)


def _behavior_position(log: EventLog, name: str) -> int:
    """That of the name, or else of a behaviour of its kind; or UNKNOWN."""
    known, feedback = name if name in log.behaviors else log.known_name(name), log.feedback
    if known in feedback.names:
        return feedback.names.index(known)
    kind = known and kind_of(known)
    if kind == "buy" and kind_of(log.target) not in ("buy", None):
        return UNKNOWN
    for same in (kind, _NEAREST_KIND.get(kind)):
        if same and same in feedback.kinds:
            return feedback.kinds.index(same)
    return UNKNOWN


def _is_news(log: EventLog, name: str) -> bool:
    """It is no news that an impression, or what the model was told to drop, counts for nothing."""
    known = log.known_name(name)
    return known is not None and kind_of(known) != "impression"


def _with_missing_times(log: EventLog, rows: list[int], times: list[int | None]) -> list[int]:
    """Events without a time have just happened, a second apart in the order given.

    They follow the log and the same row's other events, except any from a clock set far ahead.
    """
    tomorrow = max(log.newest, time.time_ns() // 1000) + DAY
    clocks = dict.fromkeys(rows, log.newest)
    for row, moment in zip(rows, times, strict=True):
        if moment is not None and clocks[row] < moment < tomorrow:
            clocks[row] = moment
    filled = []
    for row, moment in zip(rows, times, strict=True):
        if moment is None:
            moment = clocks[row] = clocks[row] + SECOND
        filled.append(moment)
    return filled
