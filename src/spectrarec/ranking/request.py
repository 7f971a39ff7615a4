"""A request in the user's own ids, names and times, turned into positions."""

import os
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any

import numpy as np

from spectrarec.arrays import Ints, places
from spectrarec.data.behaviors import clean_name, require_behaviors
from spectrarec.data.events import EventLog
from spectrarec.data.histories import SECOND, Histories
from spectrarec.data.reading.times import parse_moment
from spectrarec.errors import InputError
from spectrarec.ranking.query import LAST_EVENT, Filters, Moment, newest_believable


def as_list(values: Any) -> list[Any]:
    """One id or name, or any collection of them."""
    if hasattr(values, "columns"):
        raise InputError("Ids are given as a list or as one column, not as a whole table.")
    if isinstance(values, os.PathLike) or (
        isinstance(values, str) and values.endswith((".csv", ".parquet"))
    ):
        raise InputError(
            f"Ids are given as a list, not as the file {values}. Read its column first."
        )
    if hasattr(values, "to_pylist"):  # Arrow, whose scalars are not Python's
        return list(values.to_pylist())
    return [values] if isinstance(values, str) or not isinstance(values, Iterable) else [*values]


def filters_from(
    log: EventLog, k: int, allow: Any = None, deny: Any = None, exclude_seen: Any = None
) -> Filters:
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
        raise InputError(f"k must be a whole number, at least 1, not {k!r}.")
    allowed = None
    if allow is not None or deny is not None:
        # The extra last slot takes the ids that the model does not know.
        allowed = np.full(len(log.items) + 1, allow is None)
        for ids, state in ((allow, True), (deny, False)):
            if ids is not None:
                allowed[log.items.find(as_list(ids))] = state
        allowed = allowed[:-1]
    hidden = hidden_behaviors(log, exclude_seen)
    return Filters(
        min(int(k), len(log.items)), np.array([b in hidden for b in log.behaviors]), allowed
    )


def hidden_behaviors(log: EventLog, exclude_seen: Any) -> Sequence[str]:
    if exclude_seen is None:
        return log.settled
    names = [log.known_name(name) or clean_name(name) for name in as_list(exclude_seen)]
    if names in (["all"], ["none"]):
        return log.behaviors if names == ["all"] else []
    require_behaviors(names, log.behaviors, "exclude_seen")
    return names


def moment_from(at: str | float | date | None) -> Moment:
    if at is None:
        return None
    return LAST_EVENT if at == LAST_EVENT else parse_moment(at)


def fresh_events(
    log: EventLog,
    rows: int,
    row: Ints,
    items: Sequence[Any],
    behaviors: Sequence[str],
    times: Sequence[int | None],
) -> tuple[Histories, list[str]]:
    """Events in the model's positions, and the ids of the items skipped as unknown.

    Events without a time have just happened, a second apart in the order given.
    """
    names = {name: log.known_name(name) for name in set(behaviors)}
    require_behaviors([name for name in names.values() if name], log.behaviors, "An event")
    position = {name: log.behaviors.index(new) if new else -1 for name, new in names.items()}
    behavior = np.array([position[name] for name in behaviors], np.int16)
    item = log.items.find(items)
    time = np.zeros(len(item), np.int64)
    if log.timed:
        missing = np.array([moment is None for moment in times], bool)
        time[~missing] = [moment for moment in times if moment is not None]
        # Counted back from a common present, so that one user's events do not age another's.
        remaining = np.zeros(len(item), np.int64)
        order = np.flatnonzero(missing)[::-1]
        order = order[np.argsort(row[order], kind="stable")]
        remaining[order] = places(row[order])
        present = newest_believable(log, time) + SECOND * (remaining.max(initial=0) + 1)
        time[missing] = present - SECOND * remaining[missing]
    keep = (item >= 0) & (behavior >= 0)
    unknown = dict.fromkeys(str(items[index]) for index in np.flatnonzero(item < 0).tolist())
    return Histories.collect(rows, row[keep], item[keep], behavior[keep], time[keep]), [*unknown]
