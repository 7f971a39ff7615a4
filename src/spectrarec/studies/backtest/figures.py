"""From the periods' purchases to a backtest's figures. None of them holds a user's id."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl

from spectrarec.data.events import ITEM, USER
from spectrarec.data.histories import DAY, SECOND
from spectrarec.data.horizon import duration_text
from spectrarec.evaluation.statistics import FEWEST_USERS, ratio_interval
from spectrarec.models.base import Recommender
from spectrarec.studies.backtest.periods import Period

RULES = {"trending": "recent best-sellers", "buy-again": "buy it again", "recent": "recently seen"}
SEGMENTS = {
    "all": pl.lit(True),
    "repeats": pl.col("repeat"),
    "discoveries": ~pl.col("repeat"),
    "returning_users": ~pl.col("new_user"),
    "new_users": pl.col("new_user"),
    "new_items": pl.col("new_item"),
}
_LEAST_PRICED = 0.9  # of the purchases; with fewer, a sum of revenue would mislead
_EXAMPLES, _HISTORY = 3, 8


def figures(periods: Sequence[Period], names: Sequence[str]) -> dict[str, Any]:
    """`names` are the model's, and then the rules'."""
    everything = pl.concat([period.purchases for period in periods])
    priced = everything["revenue"].is_not_null().sum() >= _LEAST_PRICED * len(everything)
    rival = max(names[1:], key=lambda name: everything[name].sum())

    def summary(purchases: pl.DataFrame, own: Sequence[Period]) -> dict[str, Any]:
        return {
            "start": _day(own[0].start),
            "end": _day(own[-1].end),
            "buyers": purchases[USER].n_unique(),
            "lift": _lift(purchases, names[0], rival),
            "shown": {name: float(np.mean([p.shown[name] for p in own])) for name in names},
            "segments": {
                s: _counts(purchases.filter(f), names, priced) for s, f in SEGMENTS.items()
            },
        }

    return {
        "best_rule": rival,
        "overall": summary(everything, periods),
        "periods": [summary(period.purchases, [period]) for period in periods],
    }


def _counts(purchases: pl.DataFrame, names: Sequence[str], priced: bool) -> dict[str, Any]:
    def revenue(rows: pl.DataFrame) -> float | None:
        return round(float(rows["revenue"].sum()), 2) if priced else None

    return {
        "purchases": len(purchases),
        "revenue": revenue(purchases),
        "hits": {name: int(purchases[name].sum()) for name in names},
        "revenue_held": {name: revenue(purchases.filter(name)) for name in names},
    }


def _lift(purchases: pl.DataFrame, name: str, rival: str) -> dict[str, Any] | None:
    """The model's hits over the rule's. None where too few buyers had any to tell."""
    hits = purchases.group_by(USER, maintain_order=True).agg(pl.col(name, rival).sum())
    ours, theirs = hits[name].to_numpy(), hits[rival].to_numpy()
    if np.count_nonzero(ours + theirs) < FEWEST_USERS or np.count_nonzero(theirs) < 10:
        return None
    low, high = ratio_interval(ours, theirs)
    verdict = "better" if low > 1 else "worse" if high < 1 else "within noise"
    return {"ratio": float(ours.sum() / theirs.sum()), "low": low, "high": high, "verdict": verdict}


def finding(found: dict[str, Any], name: str, k: int, horizon: int) -> str:
    """One sentence, whose words fit the evidence."""
    counts, lift = found["overall"]["segments"]["all"], found["overall"]["lift"]
    rule, hits = f"the best simple rule, \u201c{RULES[found['best_rule']]}\u201d", counts["hits"]
    lead = (
        f"Lists of {k}, made every {duration_text(horizon).removeprefix('1 ')}, would have held "
        f"{hits[name] / counts['purchases']:.1%} of what customers went on to buy"
    )
    if lift is None:
        return f"{lead}; there are too few purchases to compare that with {rule}."
    if lift["verdict"] == "within noise":
        span = f"from {lift['low']:.2f} to {lift['high']:.2f} times as much as"
        return f"{lead}: {span} {rule}, which is too close to tell."
    gap = f"{abs(lift['ratio'] - 1):.0%} {'more' if lift['ratio'] > 1 else 'less'} than"
    gap = f"{lift['ratio']:.1f} times as much as" if lift["ratio"] >= 2 else gap
    return f"{lead}: {gap} {rule}."


def examples(
    model: Recommender[Any], period: Period, k: int, rng: np.random.Generator
) -> list[dict[str, Any]]:
    """A few returning buyers, drawn at random so that they flatter nothing."""
    log, found = model.events, []
    returning = period.purchases.filter(~pl.col("new_user"))[USER].unique(maintain_order=True)
    for user in returning.gather(rng.permutation(len(returning))[:_EXAMPLES]):
        bought = period.purchases.filter(pl.col(USER) == user)[ITEM].to_list()
        history = log.history.take(log.users.find([user]), _HISTORY)
        lists = model.recommend(user, k, include_out_of_stock=True, explain=True)
        events = zip(history.item, history.behavior, history.time.tolist(), strict=True)
        listed = zip(log.items.find(lists[ITEM]), lists["reason"], strict=True)
        found.append(
            {
                "history": [
                    {
                        "title": log.item_names[item],
                        "behavior": log.behaviors[behavior],
                        "days_before": round((period.start - time) / DAY),
                    }
                    for item, behavior, time in reversed([*events])
                ],
                "list": [
                    {
                        "title": log.item_names[n],
                        "reason": why,
                        "bought": log.items.text[n] in bought,
                    }
                    for n, why in listed
                ],
                "purchases": len(bought),
            }
        )
    return found


def _day(moment: int) -> str:
    return datetime.fromtimestamp(moment // SECOND, UTC).date().isoformat()
