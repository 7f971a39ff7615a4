"""Which purchases are hidden, round by round, to give the ranker labels.

A source that has seen a purchase has memorised it, so each round has its own visible log.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from spectrarec.arrays import Mask, locate
from spectrarec.data.events import EventLog
from spectrarec.data.splits import cut_at, cut_last, cut_random, purchase_quantile
from spectrarec.evaluation.heldout import HeldOut
from spectrarec.ranking.query import LAST_EVENT

_MOST_ROUNDS = 12
_EVENTS_IN_ALL_ROUNDS = 3_600_000  # every round counts the whole log again
_NEURAL_HIDDEN_SHARE = 0.25
_LEAST_ORDERED_SHARE = 0.1  # of the buyers; in some shops nearly all have just one basket
_MOST_HIDDEN_AT_ONCE = 0.25  # buyers in a round, as a share of all purchases
_FEWEST_LINKS_LEFT = 0.25
_DISCOVERY_SHARE = 0.15
_HORIZON = 0.2  # a mailing's labels: this share of all purchases, from its moment on
_MAILING_STEP = 0.08


@dataclass(frozen=True, eq=False)
class Round:
    visible: Mask
    held: HeldOut
    # Users whose other events on the hidden item are hidden too. Where every purchase follows a
    # cart, only they can teach how to order untouched items, and they teach nothing else.
    discovering: Mask
    # Neural sources train once, so they take part only in rounds that they are blind to.
    neural: bool = False


def plan_rounds(log: EventLog, most_held: int, rng: np.random.Generator) -> list[list[Round]]:
    """Rounds for a live visitor and, with timestamps, for a mailing, the shallowest first."""
    # Where most buyers buy once, hiding a purchase of each would leave none to learn from.
    most_buyers = min(most_held, int(_MOST_HIDDEN_AT_ONCE * log.is_target.sum()) + 1)
    links = np.maximum(log.history.lengths - 1, 0).sum()
    buyers = len(np.unique(log.history.row[log.is_target]))
    ordered = len(np.unique(log.history.row[cut_last(log).holds])) > _LEAST_ORDERED_SHARE * buyers
    kinds = [(_last_purchases if ordered else _any_purchases)(log, most_buyers, rng)]
    kinds += [_mailings(log)] if log.timed else []
    most = int(np.clip(_EVENTS_IN_ALL_ROUNDS // (len(log) * len(kinds)), 1, _MOST_ROUNDS))
    plan = []
    for kind in kinds:
        rounds: list[Round] = []
        blind = np.ones(len(log), bool)
        for each in islice(kind, most):
            left = np.bincount(log.history.row[each.visible], minlength=len(log.users))
            seen = left > 0
            if rounds and (left - seen).sum() < _FEWEST_LINKS_LEFT * links:
                break
            held = each.held.take(seen[each.held.users]).sample(most_held, rng)
            if not len(held) or not log.is_target[each.visible].any():
                break
            blind &= each.visible
            neural = not rounds or blind[log.is_target].mean() >= 1 - _NEURAL_HIDDEN_SHARE
            rounds.append(replace(each, held=held, neural=bool(neural)))
        plan += [rounds] if rounds else []
    return plan


def _some_buyers(log: EventLog, left: Mask, most: int, rng: np.random.Generator) -> Mask:
    users = np.zeros(len(log.users), bool)
    users[rng.permutation(np.unique(log.history.row[log.is_target & left]))[:most]] = True
    return users


def _last_purchases(log: EventLog, most_held: int, rng: np.random.Generator) -> Iterator[Round]:
    """Each user's purchases from the last one back, asked for just after the event before."""
    left = np.ones(len(log), bool)
    while True:
        cut = cut_last(log, _some_buyers(log, left, most_held, rng), among=left & log.is_target)
        left = left & cut.keeps
        held = replace(HeldOut.of(log, cut.hidden), at=LAST_EVENT)
        yield Round(cut.keeps, held, np.zeros(len(log.users), bool))


def _any_purchases(log: EventLog, most_held: int, rng: np.random.Generator) -> Iterator[Round]:
    """One purchase per user that no earlier round has hidden, and that no event follows."""
    left, keys = log.history.moments_after == 0, log.pair_keys()
    while True:
        cut = cut_random(log, rng, _some_buyers(log, left, most_held, rng), among=left)
        left = left & cut.keeps
        discovering = rng.random(len(log.users)) < _DISCOVERY_SHARE
        wiped = locate(keys[cut.holds & discovering[log.history.row]], keys) >= 0
        yield Round(cut.keeps & ~wiped, HeldOut.of(log, cut.hidden), discovering)


def _mailings(log: EventLog) -> Iterator[Round]:
    """Moments ever further back, each with the purchases of the time that follows."""
    done = set()
    for share in np.arange(1 - 1.5 * _MAILING_STEP, 0.3, -_MAILING_STEP).tolist():
        moment = purchase_quantile(log, share)
        if moment not in done:
            done.add(moment)
            cut = cut_at(log, moment, repeats=True)
            soon = log.history.time <= purchase_quantile(log, share + _HORIZON)
            held = replace(HeldOut.of(log, log.select(cut.holds & soon)), at=None)
            yield Round(cut.keeps, held, np.zeros(len(log.users), bool))
