"""The folds of the ranker's training: which purchases are held out as labels, and what is visible.

A source that has seen a purchase has memorised it, so each fold has its own visible log.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from spectrarec.arrays import Mask, locate
from spectrarec.data.events import EventLog
from spectrarec.data.splits import cut_at, cut_last, cut_random, purchase_quantile
from spectrarec.evaluation.heldout import HeldOut
from spectrarec.pipeline.request import LAST_EVENT

_MOST_FOLDS = 12
_EVENTS_IN_ALL_FOLDS = 3_600_000  # every fold counts the whole log again
_NEURAL_HELD_SHARE = 0.25  # of the purchases: the most that neural sources train without
_LEAST_ORDERED_SHARE = 0.1  # of the buyers; in some shops nearly all have just one basket
_MOST_HELD_AT_ONCE = 0.25  # buyers in a fold, as a share of all purchases
_FEWEST_LINKS_LEFT = 0.25  # of the events that are not a user's first
_DISCOVERY_SHARE = 0.15
_HORIZON = 0.2  # a time split's labels: this share of all purchases, from its moment on
_SPLIT_STEP = 0.08


@dataclass(frozen=True, eq=False)
class Fold:
    visible: Mask  # [events]
    held: HeldOut
    # [users]: those whose other events on the held-out item are removed too. Where every purchase
    # follows a cart, their lists are the only examples of how to order untouched items.
    discovery: Mask
    # Neural sources train once, so they take part only in folds whose labels they never saw.
    neural: bool = False


def plan_folds(log: EventLog, most_held: int, rng: np.random.Generator) -> list[list[Fold]]:
    """Leave-last-out folds and, with timestamps, global time splits; the latest of each first."""
    # Where most buyers buy once, holding out a purchase of each would leave none to learn from.
    most_buyers = min(most_held, int(_MOST_HELD_AT_ONCE * log.is_target.sum()) + 1)
    links = np.maximum(log.history.lengths - 1, 0).sum()
    buyers = len(np.unique(log.history.row[log.is_target]))
    ordered = len(np.unique(log.history.row[cut_last(log).holds])) > _LEAST_ORDERED_SHARE * buyers
    kinds = [(_leave_last_out if ordered else _leave_one_out)(log, most_buyers, rng)]
    kinds += [_time_splits(log)] if log.timed else []
    most = int(np.clip(_EVENTS_IN_ALL_FOLDS // (len(log) * len(kinds)), 1, _MOST_FOLDS))
    plan = []
    for kind in kinds:
        folds: list[Fold] = []
        always_visible = np.ones(len(log), bool)
        for each in islice(kind, most):
            left = np.bincount(log.history.row[each.visible], minlength=len(log.users))
            seen = left > 0
            if folds and (left - seen).sum() < _FEWEST_LINKS_LEFT * links:
                break
            held = each.held.take(seen[each.held.users]).sample(most_held, rng)
            if not len(held) or not log.is_target[each.visible].any():
                break
            always_visible &= each.visible
            neural = not folds or always_visible[log.is_target].mean() >= 1 - _NEURAL_HELD_SHARE
            folds.append(replace(each, held=held, neural=bool(neural)))
        plan += [folds] if folds else []
    return plan


def _some_buyers(log: EventLog, left: Mask, most: int, rng: np.random.Generator) -> Mask:
    users = np.zeros(len(log.users), bool)
    users[rng.permutation(np.unique(log.history.row[log.is_target & left]))[:most]] = True
    return users


def _leave_last_out(log: EventLog, most_held: int, rng: np.random.Generator) -> Iterator[Fold]:
    """Each user's purchases from the last one back, asked for just after the event before."""
    left = np.ones(len(log), bool)
    while True:
        cut = cut_last(log, _some_buyers(log, left, most_held, rng), among=left & log.is_target)
        left = left & cut.keeps
        held = replace(HeldOut.of(log, cut.held_out), at=LAST_EVENT)
        yield Fold(cut.keeps, held, np.zeros(len(log.users), bool))


def _leave_one_out(log: EventLog, most_held: int, rng: np.random.Generator) -> Iterator[Fold]:
    """One purchase per user that no earlier fold has held out, and that no event follows."""
    left, keys = log.history.moments_after == 0, log.pair_keys()
    while True:
        cut = cut_random(log, rng, _some_buyers(log, left, most_held, rng), among=left)
        left = left & cut.keeps
        discovery = rng.random(len(log.users)) < _DISCOVERY_SHARE
        wiped = locate(keys[cut.holds & discovery[log.history.row]], keys) >= 0
        yield Fold(cut.keeps & ~wiped, HeldOut.of(log, cut.held_out), discovery)


def _time_splits(log: EventLog) -> Iterator[Fold]:
    """Moments ever further back, each with the purchases of the time that follows."""
    done = set()
    for share in np.arange(1 - 1.5 * _SPLIT_STEP, 0.3, -_SPLIT_STEP).tolist():
        moment = purchase_quantile(log, share)
        if moment not in done:
            done.add(moment)
            cut = cut_at(log, moment, repeats=True)
            soon = log.history.time <= purchase_quantile(log, share + _HORIZON)
            held = replace(HeldOut.of(log, log.select(cut.holds & soon)), at=None)
            yield Fold(cut.keeps, held, np.zeros(len(log.users), bool))
