"""The figures that training reports: from purchases that neither train the model nor stop it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from spectrarec.arrays import Mask, run_starts
from spectrarec.data.events import EventLog
from spectrarec.data.histories import EARLIEST
from spectrarec.data.splits import Cut, cut_at, cut_last, cut_random, some_buyers
from spectrarec.evaluation.heldout import HeldOut
from spectrarec.evaluation.protocols import COMING_DAYS, HELD_OUT, LIVE
from spectrarec.evaluation.statistics import FEWEST_USERS, paired_p_value, verdict
from spectrarec.models.contract import Model
from spectrarec.models.registry import create
from spectrarec.pipeline.request import LAST_EVENT
from spectrarec.training.run import Run

_MOST_USERS = 2500
_BUYER_SHARE = 0.2  # of those who have a purchase held out, where the log is not cut by time


@dataclass(frozen=True, eq=False)
class Validation:
    """A model first learns from `cut.visible` alone, and is then measured on each of `parts`."""

    cut: Cut
    parts: Mapping[str, HeldOut]  # by protocol; empty if too little can be held out
    at: str | None = None  # LAST_EVENT if `cut` has a moment for each user
    by_time: bool = False  # whether `cut` holds the log's last horizon

    @classmethod
    def of(cls, log: EventLog, horizon: int | None, rng: np.random.Generator) -> Self:
        """The log's last horizon or, if that holds too little, some users' last purchases."""
        log = log.whole
        if horizon is not None:
            cut = cut_at(log, log.newest - horizon + 1, until=log.newest)
            if cut.holds.any() and cut.visible.net.is_target.any():
                parts = {COMING_DAYS: HeldOut.after(cut), LIVE: _live(cut, rng)}
                if parts := _usable(parts, rng):
                    return cls(cut, parts, by_time=True)
        buyers = len(np.unique(log.history.row[log.is_target]))
        wanted = np.clip(_BUYER_SHARE * buyers, 2 * FEWEST_USERS, _MOST_USERS)
        users = some_buyers(log, min(int(wanted), buyers // 3), rng)
        if log.timed:
            cut = cut_last(log, users)
            if parts := _usable({LIVE: replace(HeldOut.after(cut), at=LAST_EVENT)}, rng):
                return cls(cut, parts, LAST_EVENT)
        cut = cut_random(log, rng, users, among=log.history.moments_after == 0)
        if parts := _usable({HELD_OUT: replace(HeldOut.after(cut), at=None)}, rng):
            return cls(cut, parts)
        return cls(Cut(log, np.ones(len(log), bool), np.zeros(len(log), bool)), {})

    def figures(self, model: Model[Any], indexed: Sequence[Model[Any]] = ()) -> dict[str, Any]:
        return beside_simple_rules(model, self.parts, indexed)


def simple_rules(log: EventLog) -> list[str]:
    """The models that need no training, and that make sense for this log."""
    return [*["buy-again"] * log.lists_repeats, "recent", *["trending"] * log.timed, "popular"]


def beside_simple_rules(
    model: Model[Any], parts: Mapping[str, HeldOut], indexed: Sequence[Model[Any]] = ()
) -> dict[str, Any]:
    """The first part's figures and, under their protocols, those for the coming days and live.

    `indexed` may hold rules that have counted the model's log already.
    """
    if not parts:
        return {}
    models = {each.name: each for each in (model, *indexed)}
    for name in simple_rules(model.log):
        rule = create(name)
        if name not in models or (models[name].options != rule.options and name != model.name):
            rule.index(model.log)
            models[name] = rule
    names = dict.fromkeys([model.name, *simple_rules(model.log)])
    tables = {p: _table([models[n] for n in names], held, p) for p, held in parts.items()}
    return next(iter(tables.values())) | {p: tables.get(p) for p in (COMING_DAYS, LIVE)}


def validate_counting(model: Model[Any], horizon: int | None, seed: int) -> None:
    """For a model that trains nothing, and so holds nothing out unless it is asked to."""
    validation, earlier = Validation.of(model.log, horizon, Run(seed).rng("figures")), type(model)()
    if validation.parts:
        earlier.options, earlier.device = model.options, model.device
        earlier.index(validation.cut.visible.net)
        model.validation = validation.figures(earlier)


def _table(models: list[Model[Any]], held: HeldOut, protocol: str) -> dict[str, Any]:
    """`verdicts` says how the first model compares with each of the others."""
    scores = {model.name: held.per_user(model, 10) for model in models}
    own, *rules = scores
    leads = {rule: scores[own]["ndcg"] - scores[rule]["ndcg"] for rule in rules}
    return {
        "protocol": protocol,
        "users": len(held),
        "hit_rate@10": {name: float(row["hit_rate"].mean()) for name, row in scores.items()},
        "ndcg@10": {name: float(row["ndcg"].mean()) for name, row in scores.items()},
        "verdicts": {r: verdict(lead.mean(), paired_p_value(lead)) for r, lead in leads.items()},
    }


def _usable(parts: dict[str, HeldOut], rng: np.random.Generator) -> dict[str, HeldOut]:
    return {
        p: held.sample(_MOST_USERS, rng) for p, held in parts.items() if len(held) >= FEWEST_USERS
    }


def _live(cut: Cut, rng: np.random.Generator) -> HeldOut:
    """One checkout of each buyer after the cut. Their events up to it come as fresh events.

    That is how a service is asked: the model is older than the visit.
    """
    log, history, known = cut.log, cut.log.history, cut.visible.net
    bought = np.flatnonzero(cut.holds)
    checkouts = rng.permutation(bought[run_starts(history.row[bought], history.time[bought])])
    moment = np.full(len(log.users), EARLIEST)
    moment[history.row[checkouts]] = history.time[checkouts]
    chosen: Mask = cut.holds & (history.time == moment[history.row])
    fresh = (
        ~cut.keeps & (history.time < moment[history.row]) & (known.item_events > 0)[history.item]
    )
    held = HeldOut.of(log, log.select(chosen))
    events = history.select(fresh).take(held.users)
    users = np.where(known.history.lengths[held.users] > 0, held.users, -1)
    held = HeldOut(users, held.truth, None, events)
    return held.take((users >= 0) | (events.lengths > 0)).listable(known)
