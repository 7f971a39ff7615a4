"""Request bodies in, response bodies out. All that arrive together are scored as one request."""

from collections.abc import Sequence
from itertools import chain, islice, pairwise
from typing import Any

from spectrarec.data.events import EventLog
from spectrarec.data.reading.times import parse_moment
from spectrarec.errors import InputError, RequestError
from spectrarec.models.base import Recommender
from spectrarec.pipeline.answer import ORIGINS, answer
from spectrarec.pipeline.fresh import FreshEvent, Skipped, fresh_histories
from spectrarec.pipeline.request import Request
from spectrarec.serving.schemas import Event, HTTPError, RecommendBody

_MOST_REPORTED = 100


def answer_all(
    model: Recommender[Any], bodies: Sequence[RecommendBody]
) -> list[dict[str, Any] | HTTPError]:
    """A response or an error for each body; one bad request does not fail the others."""
    responses: list[dict[str, Any] | HTTPError] = []
    requests: list[Request] = []
    accepted: list[dict[str, Any]] = []
    for body in bodies:
        try:
            request, skipped = _request(model.log, body)
        except RequestError as error:
            responses.append(HTTPError(422, f"{error.field}: {error}", error.field))
        else:
            requests.append(request)
            accepted.append(
                {
                    "items": [],
                    "skipped_items": skipped.items,
                    "skipped_behaviors": skipped.behaviors,
                    "unknown_items": _unknown(model.log, body),
                    "model": model.trained_at,
                }
            )
            responses.append(accepted[-1])
    if requests:
        for response, items in zip(accepted, _lists(model, Request.stack(requests)), strict=True):
            response["items"] = items
    return responses


def _request(log: EventLog, body: RecommendBody) -> tuple[Request, Skipped]:
    events, skipped = (
        fresh_histories(log, 1, map(_event, body.events))
        if body.events
        else (None, Skipped([], []))
    )
    request = Request.of(
        log,
        log.users.find(["" if body.user_id is None else body.user_id]),  # no id is empty
        body.k,
        events=events,
        allow=body.allow,
        deny=body.deny,
        exclude_seen=body.exclude_seen,
        at=body.at,
        explain=body.explain,
    )
    return request, skipped


def _unknown(log: EventLog, body: RecommendBody) -> list[str]:
    given = chain(body.allow or (), body.deny or ())
    return [*islice((str(item) for item in given if item not in log.items), _MOST_REPORTED)]


def _event(event: Event) -> FreshEvent:
    try:
        time = None if event.timestamp is None else parse_moment(event.timestamp)
    except InputError as error:
        raise RequestError(str(error), "events.timestamp") from None
    return FreshEvent(0, event.item_id, str(event.behavior), time)


def _lists(model: Recommender[Any], request: Request) -> list[list[dict[str, Any]]]:
    found, ids = answer(model, request), model.log.items.values
    lists = found.lists
    entries = [
        *zip(
            lists.item.tolist(),
            lists.score.tolist(),
            found.fallback.tolist(),
            found.reasons,
            strict=True,
        )
    ]
    return [
        [
            {"item_id": ids[item], "score": score, "rank": rank, "source": ORIGINS[added]}
            | ({"reason": reason} if reason else {})
            for rank, (item, score, added, reason) in enumerate(entries[start:end], 1)
        ]
        for start, end in pairwise(lists.offsets.tolist())
    ]
