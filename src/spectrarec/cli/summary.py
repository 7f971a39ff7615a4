"""What `train` says about the model that it saved."""

from collections.abc import Iterator
from typing import Any

from spectrarec.data.horizon import duration_text
from spectrarec.evaluation.protocols import COMING_DAYS, HELD_OUT, LIVE
from spectrarec.models.base import Recommender
from spectrarec.text import format_table

_RULES = {
    "buy-again": "bought before (buy-again)",
    "recent": "recently touched (recent)",
    "trending": "recent best-sellers (trending)",
    "popular": "best-sellers (popular)",
}


def summary(model: Recommender[Any], chose_exclusion: bool) -> Iterator[str]:
    validation, log = model.validation, model.log
    yield _about_repeats(model, chose_exclusion)
    if "stand_in" in validation:
        yield (
            "There are too few purchases to learn a ranking from, so the model falls back to "
            f"its best simple source, {validation['stand_in']}."
        )
    if "users" not in validation:
        yield "Too few purchases could be held out to say how good the lists are."
        return
    tables = [validation[p] for p in (COMING_DAYS, LIVE) if validation[p]] or [validation]
    for table in tables:
        yield f"\n{_heading(model, table)}"
        hit_rate, ndcg = table["hit_rate@10"], table["ndcg@10"]
        rows = [(_RULES.get(n, n), f"{hit_rate[n]:.1%}", f"{ndcg[n]:.4f}") for n in ndcg]
        yield format_table(("", "in the top 10", "NDCG@10"), rows)
        yield verdict_text(model.name, table)
    if log.timed and not validation[COMING_DAYS]:
        yield "\nThere is no figure for the coming days, and a mailing may do far worse than this."


def verdict_text(name: str, table: dict[str, Any]) -> str:
    """By a paired test of each user's NDCG@10, beside the best of the rules."""
    ndcg, verdicts = table["ndcg@10"], table["verdicts"]
    best = max(verdicts, key=ndcg.__getitem__)
    if verdicts[best] == "within noise":
        return f"{name} and the best simple rule, {best}, are too close to tell apart."
    if verdicts[best] == "better":
        return f"{name} is better than the best simple rule, {best}, by more than chance."
    return f"The simple rule {best} is better than {name}, by more than chance."


def _about_repeats(model: Recommender[Any], chosen: bool) -> str:
    log = model.log
    outcome = "can be listed again" if log.lists_repeats else "are left out of their list"
    if chosen:
        return f"As --exclude-seen says, a user's {log.target!r} items {outcome}."
    found = "The log does not show that people rebuy"
    if log.repeats.repeats:
        share = f"{log.repeats.share:.0%} of returning customers' purchases are repeats"
        found = f"People rebuy here: {share}" if log.lists_repeats else f"{found} ({share})"
    return f"{found}. So a user's {log.target!r} items {outcome}; --exclude-seen changes that."


def _heading(model: Recommender[Any], table: dict[str, Any]) -> str:
    users = f"{table['users']:,}"
    ahead = duration_text(model.horizon) if model.horizon and model.log.dated else "days"
    return {
        COMING_DAYS: f"For the coming {ahead}, as in a mailing ({users} known users who bought):",
        LIVE: f"For a visitor on the site now, just before they buy ({users} buyers):",
        HELD_OUT: f"For a purchase taken out of each of {users} users' events:",
    }[table["protocol"]]
