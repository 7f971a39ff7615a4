"""Scoring the lists that a model would serve against purchases that it has not seen."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any, Self

import numpy as np

from spectrarec.arrays import Floats
from spectrarec.data.ids import none_known
from spectrarec.data.pairs import Pairs
from spectrarec.data.reading.reader import read_related
from spectrarec.data.splits import shared_purchases
from spectrarec.errors import DataWarning, InputError
from spectrarec.evaluation.diversity import diversity
from spectrarec.evaluation.heldout import HeldOut, before_the_end, hits
from spectrarec.evaluation.metrics import per_user
from spectrarec.evaluation.protocols import COMING_DAYS, LIVE, exclusion_text, protocol_text
from spectrarec.evaluation.statistics import bootstrap_intervals
from spectrarec.pipeline.answer import Scorer, answer
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.lists import ScoredLists
from spectrarec.pipeline.request import LAST_EVENT, as_list, checked_k
from spectrarec.text import format_table


@dataclass(frozen=True, eq=False, repr=False)
class Accuracy:
    """Figures for one set of held-out pairs, over the users who have any of them."""

    pairs: int
    users: int
    per_user: dict[str, Floats]

    @classmethod
    def of(cls, lists: ScoredLists, truth: Pairs, depths: list[int]) -> Self:
        counted = truth.lengths > 0
        table = hits(lists, truth, int(lists.lengths.max(initial=1)))[counted]
        figures = {
            f"{name}@{k}": values
            for k in (depths if len(truth) else [])
            for name, values in per_user(table, truth.lengths[counted], k).items()
        }
        return cls(len(truth), int(counted.sum()), figures)

    def __repr__(self) -> str:
        shown = "".join(
            f", {n}={v:.4f}" for n, v in self.means.items() if n.startswith(("hit", "ndcg"))
        )
        return f"<{self.pairs:,} held-out pairs of {self.users:,} users{shown}>"

    @cached_property
    def means(self) -> dict[str, float]:
        return {name: float(values.mean()) for name, values in self.per_user.items()}

    @cached_property
    def intervals(self) -> dict[str, list[float]]:
        """95% bootstrap intervals, over users."""
        if not self.per_user:
            return {}
        bounds = bootstrap_intervals(np.array([*self.per_user.values()]))
        return dict(zip(self.per_user, bounds.tolist(), strict=True))

    def to_dict(self) -> dict[str, Any]:
        return {"pairs": self.pairs, "users": self.users, **self.means, "intervals": self.intervals}


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Read a figure as `result["ndcg@10"]`, or print them all."""

    overall: Accuracy
    visited: Accuracy  # held-out items on which the user had an event before
    unvisited: Accuracy
    lists: dict[str, float | None]  # coverage, popularity and diversity
    reachable: float  # the share of held-out pairs that the model knows and the filters let by
    unknown_users: int
    skipped_users: int  # in the test events, but with no target event there
    protocol: str  # "coming_days", "live" or "held_out"
    description: str  # the protocol in words, and what the lists leave out

    def __repr__(self) -> str:
        return f"<Evaluation on {repr(self.overall)[1:]}"

    def __getitem__(self, name: str) -> float | None:
        return {**self.overall.means, **self.lists}[name]

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.overall.to_dict(),
            **self.lists,
            "visited": self.visited.to_dict(),
            "unvisited": self.unvisited.to_dict(),
            "reachable": self.reachable,
            "unknown_users": self.unknown_users,
            "skipped_users": self.skipped_users,
            "protocol": self.protocol,
            "description": self.description,
        }

    def __str__(self) -> str:
        def cell(value: float | None) -> str:
            return "-" if value is None else f"{value:.4f}"

        rows = [
            (
                name,
                cell(mean),
                " to ".join(map(cell, self.overall.intervals[name])),
                *(cell(part.means.get(name)) for part in (self.visited, self.unvisited)),
            )
            for name, mean in self.overall.means.items()
        ]
        rows += [(name, cell(value)) for name, value in self.lists.items()]
        table = format_table(("", "all", "95% interval", "visited", "unvisited"), rows)
        return (
            f"{table}\n{self.overall.pairs:,} held-out pairs of {self.overall.users:,} users "
            f"({self.unknown_users:,} unknown to the model; {self.skipped_users:,} more skipped, "
            f"having none). {self.visited.pairs / self.overall.pairs:.0%} were visited before; "
            f"{self.reachable:.0%} could be listed.\n{self.description}"
        )


def evaluate(
    model: Scorer,
    test: Any,
    k: int | Iterable[int] = (10, 20),
    *,
    exclude_seen: str | Iterable[str] | None = None,
    at: str | float | date | None = None,
) -> Evaluation:
    """Rank the whole catalogue for every user with a target event in `test`.

    Args:
        model: A trained model.
        test: Held-out events: an event log, a file or a table.
        k: The lengths of list to score.
        exclude_seen: As for `recommend`.
        at: The moment of asking. By default it is the model's newest event, or each user's last
            one if more than a tenth of the test purchases precede that. The result says which.

    Returns:
        The figures, such as `result["ndcg@10"]`. Print it to see them all.
    """
    log = model.log
    later = read_related(test, log, "test")
    if learned := shared_purchases(log, later).sum():
        message = f"The model has learned from {learned:,} test purchases, so this is not fair."
        warnings.warn(message, DataWarning, stacklevel=2)
    held = HeldOut.of(log, later)
    depths = sorted(set(as_list(k)))
    if not len(held) or not depths:
        raise InputError(f"Evaluation needs at least one k, and one {log.target!r} event to test.")
    for kind, theirs, ours in (
        ("users", later.users, log.users),
        ("items", later.items, log.items),
    ):
        if (ours.find(theirs.text) < 0).all():
            raise InputError(none_known(f"the test events' {kind}", theirs.text, ours))
    longest = max(checked_k(log, depth) for depth in depths)
    if at is None:
        _warn_if_unclear(held, before_the_end(log, later), int(later.is_target.sum()))
    else:
        held = replace(held, at=LAST_EVENT if at == LAST_EVENT else None)
    request = held.request(
        log, longest, exclude_seen=exclude_seen, at=held.at if at is None else at
    )
    lists, context = answer(model, request).lists, Context.of(log, request)

    truth, history, rank = held.truth, context.history, lists.rank
    visited = Pairs.of(len(held), history.row, history.item).find(truth.row, truth.item) >= 0
    listable = (truth.item < len(log.items)) & ~held.excluded(context)
    figures: dict[str, float | None] = {}
    for depth in depths:
        shown = lists.item[rank <= depth]
        figures[f"coverage@{depth}"] = len(np.unique(shown)) / len(log.items)
        figures[f"popularity@{depth}"] = float(log.buyers[shown].mean()) if len(shown) else None
    variety = diversity(log, lists.row[rank <= depths[0]], lists.item[rank <= depths[0]], history)
    protocol = held.protocol(log)
    return Evaluation(
        Accuracy.of(lists, truth, depths),
        Accuracy.of(lists, replace(truth, keys=truth.keys[visited]), depths),
        Accuracy.of(lists, replace(truth, keys=truth.keys[~visited]), depths),
        figures | {f"{name}@{depths[0]}": value for name, value in variety.items()},
        reachable=float(listable.mean()),
        unknown_users=int((held.users < 0).sum()),
        skipped_users=int((later.history.lengths > 0).sum()) - len(held),
        protocol=protocol,
        description=f"{protocol_text(protocol)} {exclusion_text(log, request.exclude[0])}",
    )


def _warn_if_unclear(held: HeldOut, early: int, purchases: int) -> None:
    if early and 2 * early <= purchases:
        warnings.warn(
            f"{early:,} of the {purchases:,} test purchases precede the model's newest event. "
            f"{protocol_text(LIVE if held.at else COMING_DAYS)} Give --at to choose otherwise.",
            DataWarning,
            stacklevel=3,
        )
