"""Python's arguments to a request, and `similar`'s table, in the user's own ids."""

import warnings
from typing import Any

import numpy as np
import polars as pl

from spectrarec.arrays import Ints
from spectrarec.data.events import ITEM, EventLog
from spectrarec.data.histories import Histories
from spectrarec.data.ids import id_text, none_known
from spectrarec.data.reading.fresh import Record, read_fresh
from spectrarec.errors import DataWarning, InputError, listing
from spectrarec.models.contract import Model
from spectrarec.pipeline.constraints import Constraints
from spectrarec.pipeline.fresh import FreshEvent, fresh_histories
from spectrarec.pipeline.lists import ScoredLists
from spectrarec.pipeline.request import Request, as_list, checked_k
from spectrarec.pipeline.selection import top_k

_ITEMS_PER_BLOCK = 128
_NOISE = 1e-5  # a similarity that rounding alone can give


def request_for(
    log: EventLog, users: Any = None, k: int = 10, events: Any = None, **options: Any
) -> tuple[pl.Series, Request]:
    """The id of each row, and the request. The arguments are `Recommender.recommend`'s."""
    for name in ("allow", "deny"):
        if options.get(name) is not None:
            ids = options[name] = as_list(options[name])
            if ids and not any(each in log.items for each in ids):
                warnings.warn(none_known(name, ids, log.items), DataWarning, stacklevel=3)
    if users is None and events is None:
        return log.users.ids, Request.of(log, np.arange(len(log.users)), k, **options)
    records = [] if events is None else read_fresh(events, log)
    if users is None:
        named = [*log.users.text, *(record.user for record in records if record.user)]
    else:
        named = [id_text(user) for user in as_list(users)]
    ids = [*dict.fromkeys(named)]
    fresh = _histories(log, ids, records) if records else None
    return log.users.typed(ids), Request.of(log, log.users.find(ids), k, events=fresh, **options)


def _histories(log: EventLog, ids: list[str], records: list[Record]) -> Histories:
    if records[0].user is not None:
        rows: dict[str | None, int] = {user: row for row, user in enumerate(ids)}
    elif len(ids) == 1:
        rows = {None: 0}
    else:
        raise InputError("Fresh events need a user_id column, unless exactly one user is named.")
    events = [
        FreshEvent(rows[e.user], e.item, e.behavior, e.time) for e in records if e.user in rows
    ]
    if not events:
        strangers = listing(dict.fromkeys(record.user for record in records), 3)
        message = (
            "None of the fresh events belongs to a user who was asked for. "
            f"They are of {strangers}."
        )
        warnings.warn(message, DataWarning, stacklevel=4)
    histories, skipped = fresh_histories(log, len(ids), events)
    for what, names in (("on items", skipped.items), ("of behaviours", skipped.behaviors)):
        if names:
            message = (
                f"Fresh events {what} that the model has never seen are skipped: {listing(names)}."
            )
            warnings.warn(message, DataWarning, stacklevel=4)
    return histories


def similar_items(model: Model[Any], items: Any, k: int) -> pl.DataFrame:
    log = model.log
    ids = list(dict.fromkeys(map(id_text, as_list(items))))
    anchors, k = log.items.find(ids), checked_k(log, k)
    if (anchors < 0).any():
        unknown = listing(ids[index] for index in np.flatnonzero(anchors < 0))
        raise InputError(f"The model has never seen these items: {unknown}.")
    blocks = [anchors[n : n + _ITEMS_PER_BLOCK] for n in range(0, len(anchors), _ITEMS_PER_BLOCK)]
    # A vector model scores every pair, also of items that nothing in the log connects.
    linked = log.linked_items

    def nearest(block: Ints) -> ScoredLists:
        others = Constraints.other_than(block, k, len(log.items))
        only_linked = Constraints(
            others.k * linked[block], others.excluded, np.zeros_like(others.filter), linked[None]
        )
        return top_k(model.similarity(block), only_linked)

    best = ScoredLists.stack([*map(nearest, blocks)])
    best = best.select(best.score > _NOISE)
    return pl.DataFrame(
        {
            ITEM: log.items.take(anchors[best.row]),
            "similar_item_id": log.items.take(best.item),
            "score": best.score,
            "rank": best.rank,
        }
    )
