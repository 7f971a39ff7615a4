"""What a log is like, and what in it would hurt training."""

from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from spectrarec.arrays import distinct
from spectrarec.data.events import EventLog
from spectrarec.data.funnel import Funnel
from spectrarec.data.histories import DAY
from spectrarec.data.lines import NO_LINES
from spectrarec.data.reading.assembly import Reading
from spectrarec.data.shards import summed

_FEW_PURCHASES = 200


def summarize(log: EventLog) -> dict[str, Any]:
    history, funnel = log.history, Funnel.of(log)
    return {
        "events": len(log),
        "users": len(log.users),
        "items": len(log.items),
        "target": log.target,
        "simulated": log.simulated,
        "fingerprint": log.fingerprint,
        "density": len(distinct(log.pair_keys())) / (len(log.users) * len(log.items)),
        "median_events_per_user": float(np.median(history.lengths)),
        "time_span": [time_text(time) for time in log.time_span] if log.timed else None,
        "funnel": [
            {
                "behavior": name,
                "events": int((history.behavior == index).sum()),
                "users": len(distinct(history.row[history.behavior == index])),
                "items": int((funnel.users[index] > 0).sum()),
                "counts_as": "interest"
                if log.feedback.interest[index]
                else "negative"
                if log.feedback.negative[index]
                else "impression",
                "with_target": float(
                    funnel.buyers[index].sum() / max(funnel.users[index].sum(), 1)
                ),
            }
            for index, name in enumerate(log.behaviors)
        ],
    }


def inspection(reading: Reading) -> dict[str, Any]:
    """The summary, with how each file was read and what became of each row."""
    summary, concerns = summarize(reading.log), list(_concerns(reading))
    if reading.target_problem:
        summary["target"] = None
        for step in summary["funnel"]:
            step["with_target"] = None
    files = [
        {
            "name": each.name,
            "columns": {
                role: {"column": ", ".join(c.columns), "why": c.why}
                for role, c in each.columns.items()
            },
            "notes": each.notes,
        }
        for each in reading.inputs
    ]
    rows = {"read": reading.rows, "kept": len(reading.log), "dropped": reading.dropped}
    return {
        "files": files,
        "skipped": reading.skipped,
        "rows": rows,
        "notes": reading.notes,
        **summary,
        "purchases": None if reading.target_problem else _purchases(reading.log),
        "fees": reading.fees,
        "links": reading.links,
        "concerns": concerns,
    }


def _purchases(log: EventLog) -> dict[str, Any]:
    """A basket is an order or, without an order id, a user's purchases at one time."""
    history, bought = log.history, log.is_target
    order = (log.lines or NO_LINES).get("order", len(log))[bought]
    baskets = pl.DataFrame(
        {"user": history.row[bought], "order": order, "time": history.time[bought] * (order < 0)}
    )
    sizes = baskets.group_by(baskets.columns).len()["len"].to_numpy()
    known = log.timed or (order >= 0).all()
    return {
        "repeat_share": 1 - len(log.first_purchases) / bought.sum(),
        "lists_repeats": log.lists_repeats,
        "baskets": len(sizes) if known else None,
        "baskets_of_several_share": float((sizes > 1).mean()) if known else None,
        "returns": int(log.feedback.of_kind("refund")[history.behavior].sum()),
        "returned_share": log.returned.sum() / bought.sum(),
    }


def time_text(time: int) -> str:
    try:
        moment = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=time)
    except OverflowError:
        return "beyond the calendar"
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def stray_times(log: EventLog) -> str | None:
    oldest, newest = log.time_span
    if not (count := summed(log, _outside, oldest, newest)):
        return None
    return (
        f"{count:,} {'times lie' if count > 1 else 'time lies'} far outside the others, as from a "
        f"wrong clock. The log is taken to end at {time_text(newest)}, for lists and for splits."
    )


def _outside(shard: EventLog, oldest: int, newest: int) -> int:
    return int(np.count_nonzero((shard.history.time < oldest) | (shard.history.time > newest)))


def _concerns(reading: Reading) -> list[str]:
    log, history = reading.log, reading.log.history
    found = []
    if reading.target_problem:
        found.append(reading.target_problem)
    elif len(log.first_purchases) < _FEW_PURCHASES:
        found.append(
            f"There are only {len(log.first_purchases)} {log.target!r} pairs, too few to learn "
            "much from. The default model may fall back to a simple rule."
        )
    if not log.timed:
        found.append("There are no times, so recency and the sequential models cannot be used.")
    else:
        found += filter(None, [stray_times(log)])
        if not ((history.time - history.time[0]) % DAY).any():
            found.append("Times are whole days, so the order within a day is unknown.")
    heaviest = int(history.lengths.argmax())
    if len(log.users) > 50 and (share := history.lengths[heaviest] / len(log)) > 0.1:
        found.append(
            f"The user {log.users.text[heaviest]!r} has {share:.0%} of all events. "
            "It may be a bot, or a placeholder for many people."
        )
    per_item = log.item_events
    for kind, counts in (("users", history.lengths), ("items", per_item)):
        if (share := (counts == 1).mean()) > 0.5:
            found.append(f"{share:.0%} of the {kind} have a single event, which says little.")
    return found
