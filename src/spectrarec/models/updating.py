"""Changing a trained model's log, and when that is no longer enough."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from spectrarec.data.changes import compact, with_events, without_events
from spectrarec.data.events import EventLog
from spectrarec.data.forgotten import Forgotten
from spectrarec.data.histories import DAY
from spectrarec.data.horizon import duration_text
from spectrarec.data.products.changes import with_later_items
from spectrarec.data.reading.later import Cancelled, read_later, void_purchases
from spectrarec.data.reading.options import ReadOptions
from spectrarec.errors import DataWarning
from spectrarec.text import quoted

_MOST_NEW_EVENTS, _MOST_NEW_ITEMS = 0.5, 0.25  # as shares of those that it was trained on
_SMALL_LOG, _MOST_UNCOUNTED = 200_000, 0.015
_MOST_HORIZONS, _FEWEST_DAYS = 4, 28


class Sizes(NamedTuple):
    events: int
    users: int
    items: int  # that have events
    newest: int
    has_catalogue: bool

    @classmethod
    def of(cls, log: EventLog) -> Self:
        items = int(np.count_nonzero(log.item_events))
        return cls(len(log), len(log.users), items, int(log.newest), log.catalogue is not None)


class Merged(NamedTuple):
    log: EventLog
    voided: int  # purchases of the earlier log that were cancelled
    again: int  # cancelled ones that the later events hold all the same


def merged(log: EventLog, later: EventLog, cancelled: Cancelled) -> Merged:
    """An export may hold a failed payment and the order that followed it at once."""
    void = void_purchases(log, cancelled)
    kept = log.select(~void) if void.any() else log
    log = with_events(kept, later) if len(later) else kept
    return Merged(log, int(void.sum()), int(void_purchases(log, cancelled).sum()))


@dataclass(frozen=True, eq=False)
class Update:
    """A log with later events and products, and an account of what became of them."""

    log: EventLog
    changed: bool
    changes_events: bool
    counts: dict[str, int]
    skipped_behaviors: dict[str, int]

    @classmethod
    def of(
        cls,
        old: EventLog,
        forgotten: Forgotten,
        events: Any,
        items: Any,
        reading: ReadOptions | None = None,
        merge: Callable[[EventLog, EventLog, Cancelled], Merged] = merged,
        **item_options: Any,
    ) -> Self:
        log = old
        skipped: dict[str, int] = {}
        counts = dict.fromkeys(("new_events", "known_events", "forgotten", "cancelled"), 0)
        if items is not None:
            log = with_later_items(log, items, **item_options)
        if events is not None:
            later, cancelled, skipped = read_later(events, log, reading)
            later = compact(without_events(later, gone := forgotten.events_in(later)))
            before, (log, voided, again) = len(log), merge(log, later, cancelled)
            new = len(log) - (before - voided) - again
            values = new, len(later) - new, int(gone.sum()), voided - again
            counts = dict(zip(counts, values, strict=True))
        if skipped:
            warnings.warn(
                f"{sum(skipped.values()):,} events of {quoted(skipped)} are skipped, because the "
                "model was trained without any. To use them, train it again.",
                DataWarning,
                stacklevel=4,
            )
        counts["new_users"] = int((old.users.positions_of(log.users) < 0).sum())
        counts["new_items"] = len(log.items) - len(old.items)
        linked = old.users.aliases != log.users.aliases
        changes_events = bool(counts["new_events"] or counts["cancelled"] or linked)
        changed = changes_events or _items_differ(old, log)
        return cls(log, changed, changes_events, counts, skipped)


def _items_differ(old: EventLog, new: EventLog) -> bool:
    if len(old.items) != len(new.items):
        return True
    if old.catalogue is None or new.catalogue is None:
        return old.catalogue is not new.catalogue
    same_stock = np.array_equal(old.catalogue.in_stock, new.catalogue.in_stock)
    return not (same_stock and old.catalogue.table.equals(new.catalogue.table))


def needs_recount(counted: int, events: int) -> bool:
    """One more day changes a large shop's neighbours far less than counting them costs."""
    return events != counted and (
        events < _SMALL_LOG or abs(events / counted - 1) > _MOST_UNCOUNTED
    )


def reasons_to_retrain(trained: Sizes, log: EventLog, horizon: int | None) -> list[str]:
    now, reasons = Sizes.of(log), []
    if (age := now.newest - trained.newest) > max(
        _MOST_HORIZONS * (horizon or 0), _FEWEST_DAYS * DAY
    ):
        reasons.append(f"its log has moved on by {duration_text(age)} since its training")
    for name, most in (("events", _MOST_NEW_EVENTS), ("items", _MOST_NEW_ITEMS)):
        if (share := getattr(now, name) / getattr(trained, name) - 1) > most:
            reasons.append(f"it has {share:.0%} more {name} than it was trained on")
    if now.has_catalogue and not trained.has_catalogue:
        reasons.append("it was trained without a catalogue, so it cannot rank new products")
    return reasons
