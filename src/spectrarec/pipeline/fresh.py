"""Fresh events: those that come with a request, and that the model has not learned from."""

import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from spectrarec.data.behavior_mapping import behavior_position, warns_if_skipped
from spectrarec.data.events import EventLog
from spectrarec.data.histories import DAY, SECOND, Histories
from spectrarec.data.ids import UNKNOWN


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
    positions = {name: behavior_position(log, name) for name in dict.fromkeys(names)}
    behavior = np.array([positions[name] for name in names], np.int16)
    item = log.items.find(ids)
    times = _with_missing_times(log, row, times) if log.timed else [0] * len(row)
    arrays = [np.array(row, np.int32), item, behavior, np.array(times, np.int64)]
    unknown = [str(ids[n]) for n, position in enumerate(item.tolist()) if position == UNKNOWN]
    if unknown or UNKNOWN in positions.values():
        keep = (item != UNKNOWN) & (behavior != UNKNOWN)
        arrays = [array[keep] for array in arrays]
    unread = [n for n, p in positions.items() if p == UNKNOWN and warns_if_skipped(log, n)]
    return Histories.collect(rows, *arrays), Skipped([*dict.fromkeys(unknown)], unread)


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
