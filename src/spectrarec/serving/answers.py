"""Request bodies in, response bodies out. Alike ones that arrive together are scored at once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, islice, pairwise, repeat
from typing import Any, NamedTuple

import numpy as np

from spectrarec.arrays import Floats, Ints
from spectrarec.data.column import Column
from spectrarec.data.events import EventLog
from spectrarec.data.reading.times import parse_moment
from spectrarec.errors import InputError, RequestError
from spectrarec.models.base import Recommender
from spectrarec.models.tables import known_items
from spectrarec.pipeline.answer import ORIGINS, answer
from spectrarec.pipeline.caps import parse_caps
from spectrarec.pipeline.fresh import FreshEvent, Skipped, fresh_histories
from spectrarec.pipeline.lists import ItemLists
from spectrarec.pipeline.request import Request
from spectrarec.pipeline.rerank import UNKNOWN_REASON, Reranking
from spectrarec.pipeline.shown import shown_columns
from spectrarec.pipeline.similar import similar_lists
from spectrarec.serving.schemas import (
    Event,
    HTTPError,
    RecommendBody,
    RerankBody,
    SimilarQuery,
    TogetherBody,
)

_MOST_REPORTED = 100
_NOTHING = Skipped([], [])


class _Accepted(NamedTuple):
    request: Request
    reranking: Reranking | None
    shown: dict[str, Column]
    response: dict[str, Any]  # complete but for its items


def answer_all(
    model: Recommender[Any], bodies: Sequence[RecommendBody], tally: Counter[str] | None = None
) -> list[dict[str, Any] | HTTPError]:
    """A response or an error for each body; one bad request does not fail the others.

    `tally` gets the counts for the service's metrics.
    """
    tally = Counter() if tally is None else tally
    responses: list[dict[str, Any] | HTTPError] = []
    kinds: dict[object, list[_Accepted]] = {}
    for body in bodies:
        try:
            accepted = _accepted(model, body, tally)
        except RequestError as error:
            responses.append(_refusal(error))
        else:
            kinds.setdefault(accepted.request.kind, []).append(accepted)
            responses.append(accepted.response)
    for alike in kinds.values():
        _fill(model, alike, tally)
    return responses


def answer_similar(
    model: Recommender[Any], item: str, query: SimilarQuery, tally: Counter[str] | None = None
) -> dict[str, Any]:
    log, tally = model.log, Counter() if tally is None else tally
    tally.update(given_items=1, unknown_items=item not in log.items)
    try:
        anchor, shown = known_items(log, [item]), shown_columns(log, query.show)
        request = Request.of(
            log,
            np.full(1, -1),
            query.k,
            allow=query.allow or None,
            deny=query.deny or None,
            where=query.where,
            max_per=parse_caps(query.max_per),
            include_out_of_stock=query.include_out_of_stock,
        )
    except RequestError as error:
        raise _refusal(error) from None
    except InputError as error:
        raise HTTPError(404, str(error), "id") from None
    _, items, scores = similar_lists(model, anchor, request)
    tally.update(lists=1, short_lists=len(items) < query.k, listed_items=len(items))
    response = _response(model, _NOTHING, query.allow, query.deny)
    response["items"] = _entries(log, items, scores, np.zeros(len(items), int), repeat(None), shown)
    return response


def _refusal(error: RequestError) -> HTTPError:
    return HTTPError(422, f"{error.field}: {error}", error.field)


def _accepted(model: Recommender[Any], body: RecommendBody, tally: Counter[str]) -> _Accepted:
    log, reranking = model.log, None
    events, skipped = (
        fresh_histories(log, 1, map(_event, body.events)) if body.events else (None, _NOTHING)
    )
    user = log.users.find(["" if body.user_id is None else body.user_id])  # no id is empty
    options: dict[str, Any] = {
        "events": events,
        "allow": body.allow,
        "deny": body.deny,
        "where": body.where,
        "max_per": body.max_per,
        "include_out_of_stock": body.include_out_of_stock,
        "exclude_seen": body.exclude_seen,
        "at": body.at,
        "explain": body.explain,
    }
    doubtful: Sequence[Any] = ()
    if isinstance(body, RerankBody):
        reranking = Reranking.of(log, user, body.items, body.k, **options)
        request, doubtful = reranking.request, [*reranking.unknown]
    else:
        if isinstance(body, TogetherBody):
            known = sorted({*log.items.find(doubtful := body.items).tolist()} - {-1})
            options["cart"] = ItemLists.one(np.array(known, np.int32))
        request = Request.of(log, user, body.k, **options)
    response = _response(model, skipped, doubtful, body.allow or (), body.deny or ())
    shown = shown_columns(log, body.show)
    if body.user_id is not None:
        tally["named_users"] += 1
        tally["unknown_users"] += int(user[0] < 0)
    if body.events or type(body) is not RecommendBody:
        given = {event.item_id for event in body.events or ()}, getattr(body, "items", ())
        tally["given_items"] += sum(map(len, given))
        tally["unknown_items"] += len(skipped.items) + sum(i not in log.items for i in doubtful)
    return _Accepted(request, reranking, shown, response)


def _response(model: Recommender[Any], skipped: Skipped, *given: Iterable[Any]) -> dict[str, Any]:
    unknown = (str(item) for item in chain(*given) if item not in model.log.items)
    return {
        "items": [],
        "skipped_items": skipped.items,
        "skipped_behaviors": skipped.behaviors,
        "unknown_items": [*islice(unknown, _MOST_REPORTED)],
        "removed_items": [],
        "model": model.trained_at,
    }


def _event(event: Event) -> FreshEvent:
    try:
        time = None if event.timestamp is None else parse_moment(event.timestamp)
    except InputError as error:
        raise RequestError(str(error), "events.timestamp") from None
    return FreshEvent(0, event.item_id, str(event.behavior), time)


def _fill(model: Recommender[Any], alike: list[_Accepted], tally: Counter[str]) -> None:
    request = Request.stack([each.request for each in alike])
    found = answer(model if request.cart is None else model.cart_model, request)
    tally["lists"] += len(alike)
    tally["listed_items"] += len(found.fallback)
    tally["fallback_items"] += int(np.count_nonzero(found.fallback))
    for each, (start, end) in zip(alike, pairwise(found.lists.offsets.tolist()), strict=True):
        item, score = found.lists.item[start:end], found.lists.score[start:end]
        origin: Any = found.fallback[start:end]
        unknown: list[str] = []
        if each.reranking is not None:
            item, score, origin, unknown, removed = each.reranking.result(item, score, origin)
            each.response["removed_items"] = removed
        elif end - start < each.request.k[0]:
            tally["short_lists"] += 1
        reason = UNKNOWN_REASON if unknown and each.request.explain[0] else None
        reasons = chain(found.reasons[start:end], repeat(reason))
        entries = _entries(model.log, item, score, origin, reasons, each.shown)
        for entry, name in zip(entries[len(entries) - len(unknown) :], unknown, strict=True):
            entry |= {"item_id": name, **dict.fromkeys(each.shown)}
        each.response["items"] = entries


def _entries(
    log: EventLog,
    items: Ints,
    scores: Floats,
    origins: Ints,
    reasons: Iterable[str | None],
    shown: dict[str, Column],
) -> list[dict[str, Any]]:
    ids, positions = log.items.values, items.tolist()
    entries = [
        {"item_id": ids[item], "score": score, "rank": rank, "source": ORIGINS[origin]}
        for rank, (item, score, origin) in enumerate(
            zip(positions, scores.tolist(), origins.tolist(), strict=True), 1
        )
    ]
    for entry, reason in zip(entries, reasons, strict=False):
        if reason:
            entry["reason"] = reason
    for name, column in shown.items():
        for entry, item in zip(entries, positions, strict=True):
            entry[name] = column.objects[item]
    return entries
