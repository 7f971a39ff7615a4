"""Requests in, lists out. Requests with the same filters are scored together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spectrarec.arrays import offsets_of
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Histories
from spectrarec.data.reading.times import parse_moment
from spectrarec.errors import InputError
from spectrarec.models.base import Recommender
from spectrarec.models.lists import SOURCES, lists_for
from spectrarec.ranking.query import LAST_EVENT, Moment, Query, asking_time
from spectrarec.ranking.request import filters_from, fresh_events, hidden_behaviors, moment_from
from spectrarec.serving.schemas import Ask, Refusal


@dataclass(frozen=True, eq=False)
class _Checked:
    index: int
    ask: Ask
    events: Histories | None
    skipped: list[str]
    at: Moment


def answer_all(model: Recommender[Any], asks: Sequence[Ask]) -> list[dict[str, Any] | Refusal]:
    """An answer or a refusal for each request; one bad request does not fail the others."""
    answers: dict[int, dict[str, Any] | Refusal] = {}
    groups: dict[object, list[_Checked]] = defaultdict(list)
    for index, ask in enumerate(asks):
        try:
            with _about("exclude_seen"):
                hidden = tuple(hidden_behaviors(model.log, ask.exclude_seen))
            lists = (None if ids is None else tuple(ids) for ids in (ask.allow, ask.deny))
            checked = _check(model.log, index, ask)
            groups[ask.k, hidden, *lists, ask.explain].append(checked)
        except Refusal as refusal:
            answers[index] = refusal
    for group in groups.values():
        answers.update(zip((each.index for each in group), _answer(model, group), strict=True))
    return [answers[index] for index in range(len(asks))]


@contextmanager
def _about(field: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise Refusal(422, f"{field}: {error}", field) from None


def _check(log: EventLog, index: int, ask: Ask) -> _Checked:
    with _about("at"):
        at = moment_from(ask.at)
    if not ask.events:
        return _Checked(index, ask, None, [], at)
    with _about("events.timestamp"):
        times = [None if e.timestamp is None else parse_moment(e.timestamp) for e in ask.events]
    with _about("events.behavior"):
        items, behaviors = [e.item_id for e in ask.events], [str(e.behavior) for e in ask.events]
        events, skipped = fresh_events(
            log, 1, np.zeros(len(items), np.int32), items, behaviors, times
        )
    return _Checked(index, ask, events, skipped, at)


def _own_moment(log: EventLog, checked: _Checked) -> int:
    if checked.at is None and checked.events is not None:
        return int(checked.events.time.max(initial=log.newest))
    return asking_time(log, checked.at, None)


def _answer(model: Recommender[Any], group: list[_Checked]) -> Iterator[dict[str, Any]]:
    log, first = model.log, group[0].ask
    filters = filters_from(log, first.k, first.allow, first.deny, first.exclude_seen)
    users = log.users.find("" if each.ask.user_id is None else each.ask.user_id for each in group)
    query = Query.of(
        log, users, filters, LAST_EVENT, Histories.stacked([each.events for each in group])
    )
    # Each request has its own moment: another visitor's events must not move it.
    moments = [
        last if each.at == LAST_EVENT else _own_moment(log, each)
        for each, last in zip(group, query.at.tolist(), strict=True)
    ]
    lists = lists_for(model, replace(query, at=np.array(moments)), first.explain)
    best = lists.best
    columns = {
        "item_id": log.items.take(best.item).to_list(),
        "score": best.score.tolist(),
        "rank": (best.place + 1).tolist(),
        "source": [SOURCES[added] for added in lists.fallback.tolist()],
        **({} if lists.reasons is None else {"reason": lists.reasons}),
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    offsets = offsets_of(np.bincount(best.row, minlength=len(group))).tolist()
    for each, start, end in zip(group, offsets, offsets[1:], strict=False):
        yield {"items": rows[start:end], "skipped_items": each.skipped, "model": model.trained_at}
