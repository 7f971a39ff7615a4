"""Holding purchases out, so that nothing that follows them is left to learn from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from spectrarec.arrays import Ints, Mask, run_starts
from spectrarec.data.events import EventLog
from spectrarec.data.histories import DAY, SECOND
from spectrarec.data.reading.reader import read_events
from spectrarec.errors import InputError

_NEVER = np.iinfo(np.int64).max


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

    @cached_property
    def visible(self) -> EventLog:
        return self.log.select(self.keeps)

    @cached_property
    def held_out(self) -> EventLog:
        return self.log.select(self.holds)


def split_by_time(
    events: Any, valid: float = 0.1, test: float = 0.1, *, repeats: bool = False
) -> Split:
    """Cut the whole log at two moments, placed to hold out the given shares of the purchases.

    Args:
        events: A log with times.
        valid: The share of the purchases for validation.
        test: The share for the test, which is the latest.
        repeats: Also hold out purchases of items that the user had bought before.
    """
    events = read_events(events)
    _require_time(events, "split_by_time")
    if not (valid >= 0 and test > 0 and valid + test < 1):
        raise InputError(
            "The shares must be: valid at least 0, test above 0, and less than 1 in all."
        )
    last = cut_at(events, purchase_quantile(events, 1 - test), repeats=repeats)
    moment = purchase_quantile(events, 1 - test - valid)
    return _split(cut_at(last.visible, moment, repeats=repeats), last)


def leave_last_out(events: Any, gap: float = 0) -> Split:
    """Hold out each user's last new purchase for the test, and the one before for validation.

    Items bought at the same time stay together, and each user's events end just before.

    Args:
        events: A log with times.
        gap: Also remove this many seconds before each held-out purchase, and with them the visit
            in which it was made.
    """
    events = read_events(events)
    _require_time(events, "leave_last_out")
    if gap < 0:
        raise InputError(f"The gap must be at least 0 seconds, not {gap}.")
    last = cut_last(events, gap=int(gap * SECOND))
    return _split(cut_last(last.visible, gap=int(gap * SECOND)), last)


def random_holdout(events: Any, seed: int = 0) -> Split:
    """Hold out one random purchase per user for the test, and one for validation.

    Args:
        events: A log without times. Other events on a held-out item stay.
        seed: For the choice of purchases.
    """
    events = read_events(events)
    if events.timed:
        raise InputError(
            "This log has timestamps, and a random hold-out would leak later events. "
            "Use split_by_time or leave_last_out."
        )
    rng = np.random.default_rng(seed)
    last = cut_random(events, rng)
    return _split(cut_random(last.visible, rng), last)


def purchase_quantile(log: EventLog, share: float) -> int:
    """The time before which this share of the first purchases were made."""
    times = np.sort(log.history.time[log.first_purchases])
    if not len(times):
        raise InputError(f"The log has no {log.target!r} events to hold out.")
    return int(times[min(round(share * len(times)), len(times) - 1)])


def cut_at(log: EventLog, moment: int, *, repeats: bool = False) -> Cut:
    """Hold out everything from one moment on."""
    later = log.history.time >= moment
    held = log.is_target if repeats else _marks(log, log.first_purchases)
    return Cut(log, ~later, later & held)


def cut_last(
    log: EventLog, users: Mask | None = None, among: Mask | None = None, gap: int = 0
) -> Cut:
    """Hold out each user's last purchase that has events before it, and all that follows.

    The purchases are those marked in `among`; by default, of items new to the user.
    """
    history = log.history
    held = log.first_purchases if among is None else np.flatnonzero(among)
    held = held[history.time[held] - gap > history.time[history.offsets[history.row[held]]]]
    last = held[run_starts(history.row[held][::-1])[::-1]]
    moment = np.full(len(history), _NEVER)
    moment[history.row[last]] = history.time[last]
    if users is not None:
        moment[~users] = _NEVER
    later = history.time >= moment[history.row]
    return Cut(log, history.time < moment[history.row] - gap, later & _marks(log, held))


def cut_from(log: EventLog, held: Mask) -> Cut:
    """Hold out each user's events from the first of theirs that is marked."""
    history, moment = log.history, np.full(len(log.users), _NEVER)
    np.minimum.at(moment, history.row[held], history.time[held])
    return Cut(log, history.time < moment[history.row], held)


def cut_random(
    log: EventLog, rng: np.random.Generator, users: Mask | None = None, among: Mask | None = None
) -> Cut:
    """Hold out one purchase, of those marked in `among`, of each user who has other events."""
    history = log.history
    eligible = log.is_target & (history.lengths > 1)[history.row]
    if users is not None:
        eligible &= users[history.row]
    if among is not None:
        eligible &= among
    purchases = np.flatnonzero(eligible)
    starts = np.flatnonzero(run_starts(history.row[purchases]))
    chosen = purchases[starts + rng.integers(np.diff(starts, append=len(purchases)))]
    held = _marks(log, chosen)
    return Cut(log, ~held, held)


def cut_for_validation(log: EventLog, rng: np.random.Generator, most_held: int) -> Cut:
    """Hold out a purchase of some buyers: at most a fifth as many as there are purchases."""
    buyers = rng.permutation(np.unique(log.history.row[log.is_target]))
    users = np.zeros(len(log.users), bool)
    users[buyers[: min(most_held, len(log.first_purchases) // 5)]] = True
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


def _marks(log: EventLog, events: Ints) -> Mask:
    marks = np.zeros(len(log), bool)
    marks[events] = True
    return marks


def _split(first: Cut, last: Cut) -> Split:
    if not len(last.held_out) or not first.visible.is_target.any():
        raise InputError(
            f"There are too few {last.held_out.target!r} events, or too few different times, "
            "to hold some out and keep some to learn from."
        )
    parts = (first.visible, first.held_out, last.held_out, last.visible)
    return Split(*(part.compact() for part in parts))


def _require_time(log: EventLog, split: str) -> None:
    if not log.timed:
        raise InputError(f"{split} needs timestamps, and this log has none. Use random_holdout.")
