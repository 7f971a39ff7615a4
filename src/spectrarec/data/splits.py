"""Holding purchases out, so that nothing that follows them is left to learn from."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from spectrarec.arrays import Ints, Mask, distinct, locate, run_starts
from spectrarec.data.changes import compact
from spectrarec.data.events import EventLog
from spectrarec.data.histories import DAY, LATEST, SECOND
from spectrarec.data.reading.reader import read_events
from spectrarec.errors import InputError


@dataclass(frozen=True, repr=False)
class Split:
    """`valid` and `test` hold target events only.

    `before_test` is `train` and all that happened up to the test purchases: fit on it once the
    options are chosen.
    """

    train: EventLog
    valid: EventLog
    test: EventLog
    before_test: EventLog

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}: {len(log):,}" for name, log in vars(self).items())
        return f"<Split with events in {sizes}>"


@dataclass(frozen=True)
class Cut:
    """The events that a model may see, and those that it must predict."""

    log: EventLog
    keeps: Mask
    holds: Mask
    before: int = LATEST  # a moment from which nobody's events are kept

    @cached_property
    def visible(self) -> EventLog:
        return self.log.seen(self.keeps, self.before)

    @cached_property
    def held_out(self) -> EventLog:
        return self.log.select(self.holds)

    def listable(self) -> Cut:
        """Holds only the purchases that a list may hold, given the user's visible events."""
        log, visible = self.log, self.visible
        behavior = visible.history.behavior
        hides = log.excluded_by_default[behavior]
        if (negative := log.feedback.negative[behavior]).any():
            hides &= ~negative | log.rejections(visible.history)[0]
        held = np.flatnonzero(self.holds)
        hidden = locate(distinct(visible.pair_keys(hides)), log.pair_keys(self.holds)) >= 0
        return replace(self, holds=_marks(log, held[~hidden]))


def split_by_time(
    events: Any,
    valid: float = 0.1,
    test: float = 0.1,
    *,
    repeats: bool | None = None,
    exclude_seen: str | Iterable[str] | None = None,
) -> Split:
    """Cut the whole log at two moments, placed to hold out the given shares of the purchases.

    Args:
        events: A log with times.
        valid: The share of the purchases for validation.
        test: The share for the test, which is the latest.
        repeats: Whether repeat purchases are held out and listed. By default they are if the log
            shows that people rebuy.
        exclude_seen: As for `fit`. Only purchases that such lists can hold are held out.
    """
    events = read_events(events).excluding(exclude_seen)
    if repeats is not None:
        others = [name for name in events.exclude_seen or () if name != events.target]
        events = replace(events, exclude_seen=(*others, *[events.target] * (not repeats)))
    _require_time(events, "split_by_time")
    if not (valid >= 0 and test > 0 and valid + test < 1):
        raise InputError(
            "The shares must be: valid at least 0, test above 0, and less than 1 in all."
        )
    last = cut_at(events, purchase_quantile(events, 1 - test)).listable()
    moment = purchase_quantile(events, 1 - test - valid)
    return _split(cut_at(last.visible, moment).listable(), last)


def leave_last_out(
    events: Any, gap: float = 0, *, exclude_seen: str | Iterable[str] | None = None
) -> Split:
    """Hold out each user's last purchase for the test, and the one before for validation.

    Items bought at the same time stay together, and each user's events end just before.

    Args:
        events: A log with times.
        gap: Also remove this many seconds before each held-out purchase, and with them the visit
            in which it was made.
        exclude_seen: As for `fit`. Where bought items are left out, the purchase is the last of an
            item new to the user.
    """
    events = read_events(events).excluding(exclude_seen)
    _require_time(events, "leave_last_out")
    if gap < 0:
        raise InputError(f"The gap must be at least 0 seconds, not {gap}.")
    last = cut_last(events, gap=int(gap * SECOND)).listable()
    return _split(cut_last(last.visible, gap=int(gap * SECOND)).listable(), last)


def random_holdout(
    events: Any, seed: int = 0, *, exclude_seen: str | Iterable[str] | None = None
) -> Split:
    """Hold out one random purchase per user for the test, and one for validation.

    Args:
        events: A log without times. Other events on a held-out item stay.
        seed: For the choice of purchases.
        exclude_seen: As for `fit`. Only purchases that such lists can hold are held out.
    """
    events = read_events(events).excluding(exclude_seen)
    if events.timed:
        raise InputError(
            "This log has timestamps, and a random hold-out would leak later events. "
            "Use split_by_time or leave_last_out."
        )
    rng = np.random.default_rng(seed)
    last = cut_random(events, rng).listable()
    return _split(cut_random(last.visible, rng).listable(), last)


def purchase_quantile(log: EventLog, share: float) -> int:
    """The time before which this share of the purchases were made; of the first ones, if lists
    leave out repeats."""
    times = np.sort(log.history.time[_predicted(log)])
    times = times[times <= log.newest]
    if not len(times):
        raise InputError(f"The log has no {log.target!r} events to hold out.")
    return int(times[min(round(share * len(times)), len(times) - 1)])


def cut_at(log: EventLog, moment: int, until: int | None = None) -> Cut:
    """Hide everything from one moment on, and hold out the purchases from then `until` another.

    By default, that is the log's end: a purchase with a wrong date is neither seen nor scored.
    """
    time = log.history.time
    soon = time <= (log.newest if until is None else until)
    holds = (time >= moment) & soon & log.is_target & ~log.returned
    return Cut(log, time < moment, holds, moment)


def cut_last(
    log: EventLog, users: Mask | None = None, among: Mask | None = None, gap: int = 0
) -> Cut:
    """Hold out each user's last purchase that has events before it, and all that follows.

    The purchases are those marked in `among`; by default, of items new to the user unless lists
    hold repeats.
    """
    history = log.history
    held = _predicted(log) if among is None else np.flatnonzero(among)
    held = held[~log.returned[held]]
    held = held[history.time[held] - gap > history.time[history.offsets[history.row[held]]]]
    last = held[run_starts(history.row[held][::-1])[::-1]]
    moment = np.full(len(history), LATEST)
    moment[history.row[last]] = history.time[last]
    if users is not None:
        moment[~users] = LATEST
    later = history.time >= moment[history.row]
    return Cut(log, history.time < moment[history.row] - gap, later & _marks(log, held))


def cut_from(log: EventLog, held: Mask) -> Cut:
    """Hold out each user's events from the first of theirs that is marked."""
    history, moment = log.history, np.full(len(log.users), LATEST)
    np.minimum.at(moment, history.row[held], history.time[held])
    return Cut(log, history.time < moment[history.row], held)


def cut_random(
    log: EventLog, rng: np.random.Generator, users: Mask | None = None, among: Mask | None = None
) -> Cut:
    """Hold out one purchase, of those marked in `among`, of each user who has other events."""
    history = log.history
    eligible = log.is_target & ~log.returned & (history.lengths > 1)[history.row]
    if users is not None:
        eligible &= users[history.row]
    if among is not None:
        eligible &= among
    purchases = np.flatnonzero(eligible)
    starts = np.flatnonzero(run_starts(history.row[purchases]))
    chosen = purchases[starts + rng.integers(np.diff(starts, append=len(purchases)))]
    held = _marks(log, chosen)
    return Cut(log, ~held, held)


def some_buyers(
    log: EventLog, most: int, rng: np.random.Generator, among: Mask | None = None
) -> Mask:
    """[users]: at most so many of those who have a purchase, `among` the marked events."""
    users, bought = (
        np.zeros(len(log.users), bool),
        log.is_target if among is None else log.is_target & among,
    )
    users[rng.permutation(distinct(log.history.row[bought]))[:most]] = True
    return users


def cut_for_stopping(log: EventLog, rng: np.random.Generator, most_held: int) -> Cut:
    """Hold out a purchase of some buyers: at most a fifth as many as there are purchases."""
    users = some_buyers(log, min(most_held, len(log.first_purchases) // 5), rng)
    return cut_last(log, users) if log.timed else cut_random(log, rng, users)


def shared_purchases(log: EventLog, other: EventLog) -> Mask:
    """Marks the purchases in `log` that `other` holds too.

    Where both have times they must agree, to the day if `other` has only dates.
    """
    user = log.users.find(other.users.text)[other.history.row[other.is_target]]
    item = log.items.find(other.items.text)[other.history.item[other.is_target]]
    time = other.history.time[other.is_target]
    unit = 1 if (time % DAY).any() else DAY
    keys = np.where((user >= 0) & (item >= 0), user * np.int64(len(log.items)) + item, -1)
    ours = pl.DataFrame(
        {
            "pair": log.pair_keys(log.is_target),
            "time": log.history.time[log.is_target] // unit,
            "event": np.flatnonzero(log.is_target),
        }
    )
    theirs = pl.DataFrame({"pair": keys, "time": time // unit})
    on = ["pair", "time"] if log.timed and other.timed else ["pair"]
    return _marks(log, ours.join(theirs, on=on, how="semi")["event"].to_numpy())


def _predicted(log: EventLog) -> Ints:
    return np.flatnonzero(log.is_target) if log.lists_repeats else log.first_purchases


def _marks(log: EventLog, events: Ints) -> Mask:
    marks = np.zeros(len(log), bool)
    marks[events] = True
    return marks


def _split(first: Cut, last: Cut) -> Split:
    if not len(last.held_out) or not first.visible.is_target.any():
        raise InputError(
            f"There are too few {last.held_out.target!r} events, or too few different times, "
            "to hold some out and keep some to learn from. Another kind of split may work."
        )
    parts = (first.visible, first.held_out, last.held_out, last.visible)
    return Split(*(compact(part) for part in parts))


def _require_time(log: EventLog, split: str) -> None:
    if not log.timed:
        raise InputError(f"{split} needs timestamps, and this log has none. Use random_holdout.")
