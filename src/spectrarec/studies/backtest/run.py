"""Rolling cuts of a log. At each, every model learns from the past alone."""

import sys
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

import numpy as np

from spectrarec.data.events import EventLog
from spectrarec.data.histories import DAY
from spectrarec.data.horizon import duration_text, horizon_for
from spectrarec.data.products.reader import with_items
from spectrarec.data.reading.reader import read_events
from spectrarec.data.splits import cut_at
from spectrarec.errors import InputError
from spectrarec.models.base import Recommender
from spectrarec.models.registry import DEFAULT_MODEL, create
from spectrarec.pipeline.request import checked_count
from spectrarec.studies.backtest.figures import RULES, examples, figures, finding
from spectrarec.studies.backtest.periods import past_of, score_period
from spectrarec.studies.backtest.result import Backtest
from spectrarec.threads import thread_limit

_USUAL_PERIODS = 4
_HORIZONS_TO_LEARN_FROM = 2


def backtest(
    events: Any,
    *,
    items: Any = None,
    horizon: str | timedelta | None = None,
    periods: int | None = None,
    k: int = 10,
    model: str = DEFAULT_MODEL,
    options: Mapping[str, Any] | None = None,
    exclude_seen: str | Iterable[str] | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> Backtest:
    """Show what lists would have held in the log's last periods, beside three simple rules.

    Args:
        events: An event log with times, or anything that `read_events` reads unaided.
        items: A catalogue, as for `fit`.
        horizon: The length of a period, such as "14d". By default it is sized from the log.
        periods: How many. By default four, or as many as the log allows.
        k: The length of a list.
        model: The model's name.
        options: Its options.
        exclude_seen: As for `fit`.
        seed: For training, and for the choice of the users who are shown.
        threads: The most threads to use.
        progress: Say on standard error when each period starts.

    Returns:
        The figures, with `report`, `write` and `to_frame`.
    """
    log, k = with_items(read_events(events), items), checked_count(k)
    if not (log.timed and log.dated):
        raise InputError("A backtest replays the past, so it needs a log with timestamps.")
    length = horizon_for(log.net, horizon)
    assert length is not None
    # Lists alone are asked for, so what the other placements need is not learned.
    options = ({"placements": False} if model == DEFAULT_MODEL else {}) | {**(options or {})}
    ours, scored = create(model, **options), []
    starts = _starts(log, length, periods)
    with thread_limit(threads):
        for number, start in enumerate(starts, 1):
            if progress:
                print(f"[{number}/{len(starts)}] Learning from what came before.", file=sys.stderr)
            models = models_before(log, start, length, ours, exclude_seen, seed)
            scored.append(score_period(log, start, start + length - 1, models, k))
    found = figures(scored, [*models])
    return Backtest(
        finding=finding(found, model, k, length),
        model=model,
        k=k,
        horizon_days=length / DAY,
        simulated=log.simulated,
        lists_repeats=ours.log.lists_repeats,
        examples=examples(ours, scored[-1], k, np.random.default_rng(seed)),
        **found,
    )


def models_before(
    log: EventLog, moment: int, horizon: int, model: Recommender[Any], exclude_seen: Any, seed: int
) -> dict[str, Recommender[Any]]:
    """The model and the rules, by name, each trained on what came before the moment."""
    past = past_of(log, moment).excluding(exclude_seen or log.exclude_seen)
    is_long = past.newest - past.time_span[0] >= 2 * horizon
    model.fit(past, horizon=timedelta(microseconds=horizon) if is_long else None, seed=seed)
    return {model.name: model} | {n: create(n).fit(past) for n in RULES if n != model.name}


def _starts(log: EventLog, horizon: int, periods: int | None) -> list[int]:
    oldest, newest = log.time_span
    most = (newest - oldest) // horizon - _HORIZONS_TO_LEARN_FROM
    count = min(most, _USUAL_PERIODS) if periods is None else periods
    if not 1 <= count <= most:
        raise InputError(
            f"The log covers {duration_text(newest - oldest)}, which leaves room for "
            f"{max(most, 0)} periods of {duration_text(horizon)} after {_HORIZONS_TO_LEARN_FROM} "
            "to learn from. Give a shorter --horizon, or at most that many --periods."
        )
    starts = [newest + 1 - back * horizon for back in range(count, 0, -1)]
    if not cut_at(log, starts[0]).holds.any():
        raise InputError(f"The log has no {log.target!r} events in its last {count} periods.")
    return starts
