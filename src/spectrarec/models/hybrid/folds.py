"""The folds of the ranker's training: which purchases are held out as labels, and what is visible.

A source that has seen a purchase has memorised it, so each fold has its own visible log.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from spectrarec.arrays import Mask, locate
from spectrarec.data.events import EventLog
from spectrarec.data.histories import LATEST
from spectrarec.data.shards import view_of
from spectrarec.data.splits import Cut, cut_at, cut_last, cut_random, some_buyers
from spectrarec.evaluation.heldout import HeldOut
from spectrarec.models.validation import Validation
from spectrarec.pipeline.request import LAST_EVENT

_MOST_FOLDS = 12  # of one kind
# Every fold counts the whole log again, so the folds of one kind may hold only so many events.
_EVENTS_IN_ALL_FOLDS = 1_800_000
_EVENTS_IN_RANDOM_FOLDS = 7_200_000
_NEURAL_HELD_SHARE = 0.25  # of the purchases: the most that neural sources train without
_LEAST_ORDERED_SHARE = 0.1  # of the buyers; in some shops nearly all have just one basket
# The buyers in a fold, as a share of all purchases. The fewer, the more its counts are like the
# whole log's; and where most buyers buy once, a purchase of each would leave none to learn from.
_MOST_HELD, _MOST_HELD_AT_RANDOM = 0.25, 0.1
_FEWEST_LINKS_LEFT = 0.25  # of the events that are not a user's first
_DISCOVERY_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class Fold:
    visible: Mask  # [events]
    held: HeldOut
    # [users]: those whose other events on the held-out item are removed too. Where every purchase
    # follows a cart, their lists are the only examples of how to order untouched items.
    discovery: Mask
    # Neural sources train once, so they take part only in folds whose labels they never saw.
    neural: bool = False
    horizon: Mask | None = None  # [events]: where one moment cuts the log, all purchases after it
    before: int = LATEST  # a moment from which nobody's events are visible


class Plan(NamedTuple):
    """Each list has the latest fold first. Only `latest` holds any event of the validation."""

    by_user: list[Fold]  # each user is cut at a moment of their own, or at a random purchase
    by_time: list[Fold]  # one moment cuts the whole log, and the labels are the next horizon's
    latest: list[Fold]  # the validation's own fold and others by user, learned from after it


def plan_folds(
    validation: Validation, horizon: int | None, most_held: int, rng: np.random.Generator
) -> Plan:
    log, earlier = validation.cut.log, validation.cut.keeps
    buyers = len(np.unique(log.history.row[log.is_target]))
    ordered = len(np.unique(log.history.row[cut_last(log).holds])) > _LEAST_ORDERED_SHARE * buyers
    share = _MOST_HELD if ordered else _MOST_HELD_AT_RANDOM
    most_buyers = min(most_held, int(share * log.is_target[earlier].sum()) + 1)
    events = _EVENTS_IN_ALL_FOLDS if log.timed else _EVENTS_IN_RANDOM_FOLDS
    most = int(np.clip(round(events / len(view_of(log).log)), 1, _MOST_FOLDS))
    by_user = (
        _leave_last_out(log, earlier, earlier, most_buyers, rng)
        if ordered
        else _leave_one_out(log, earlier, most_buyers, rng)
    )
    by_user = (replace(fold, before=validation.cut.before) for fold in by_user)
    by_time = _time_splits(log, earlier, horizon) if horizon else iter(())
    latest = [replace(_fold(validation.cut, validation.at), neural=True)]
    if validation.by_time:
        latest[0] = replace(latest[0], horizon=validation.cut.holds)
    if ordered and validation.parts and validation.at is None:
        # The same cuts by user, of the purchases that the validation holds.
        everything = np.ones(len(log), bool)
        recent = _leave_last_out(log, everything, ~earlier, most_buyers, rng)
        latest += islice(recent, -(-most // 3))
    return Plan(
        _usable(log, islice(by_user, most), most_held, rng),
        _usable(log, islice(by_time, most + 1), most_held, rng),
        latest,
    )


def _usable(
    log: EventLog, kind: Iterator[Fold], most_held: int, rng: np.random.Generator
) -> list[Fold]:
    """The folds until too little is left to see, each with no more than `most_held` users."""
    folds: list[Fold] = []
    links = np.maximum(log.history.lengths - 1, 0).sum()
    always_visible = np.ones(len(log), bool)
    for each in kind:
        left = np.bincount(log.history.row[each.visible], minlength=len(log.users))
        if folds and (left - (left > 0)).sum() < _FEWEST_LINKS_LEFT * links:
            break
        if not len(each.held) or not log.is_target[each.visible].any():
            break
        always_visible &= each.visible
        neural = not folds or always_visible[log.is_target].mean() >= 1 - _NEURAL_HELD_SHARE
        folds.append(replace(each, held=each.held.sample(most_held, rng), neural=bool(neural)))
    return folds


def _fold(cut: Cut, at: str | None) -> Fold:
    """Repeat purchases are always labels, since any request can ask for bought items."""
    log = cut.log
    held = HeldOut.of(log, cut.held_out)
    seen = np.bincount(log.history.row[cut.keeps], minlength=len(log.users)) > 0
    held = replace(held.take(seen[held.users]), at=at)
    return Fold(cut.keeps, held, np.zeros_like(seen), before=cut.before)


def _leave_last_out(
    log: EventLog, visible: Mask, left: Mask, most_held: int, rng: np.random.Generator
) -> Iterator[Fold]:
    """The purchases `left`, from each user's last back, asked for just after the event before."""
    while True:
        users = some_buyers(log, most_held, rng, among=left)
        cut = cut_last(log, users, among=left & log.is_target)
        left = left & cut.keeps
        yield _fold(replace(cut, keeps=cut.keeps & visible), LAST_EVENT)


def _leave_one_out(
    log: EventLog, earlier: Mask, most_held: int, rng: np.random.Generator
) -> Iterator[Fold]:
    """One purchase per user that no earlier fold has held out, and that no event follows."""
    left, keys = earlier & (log.history.moments_after == 0), log.pair_keys()
    while True:
        cut = cut_random(log, rng, some_buyers(log, most_held, rng, among=left), among=left)
        left = left & cut.keeps
        discovery = rng.random(len(log.users)) < _DISCOVERY_SHARE
        wiped = locate(keys[cut.holds & discovery[log.history.row]], keys) >= 0
        fold = _fold(replace(cut, keeps=cut.keeps & earlier & ~wiped), None)
        yield replace(fold, discovery=discovery)


def _time_splits(log: EventLog, earlier: Mask, horizon: int) -> Iterator[Fold]:
    """Moments ever further back, each with the purchases of the horizon that follows it."""
    for back in range(1, 2 * _MOST_FOLDS):
        end = log.newest - back * horizon
        if end - horizon < log.time_span[0]:
            return
        cut = cut_at(log, end - horizon + 1, until=end)
        cut = replace(cut, keeps=cut.keeps & earlier, holds=cut.holds & earlier)
        if len((fold := _fold(cut, None)).held):
            yield replace(fold, horizon=cut.holds)
