"""Lists in the user's own ids, for Python, the command line and HTTP alike."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import torch

from spectrarec.arrays import Mask
from spectrarec.data.events import BEHAVIOR, ITEM, TIME, USER, EventLog
from spectrarec.data.histories import Histories
from spectrarec.data.ids import Vocabulary, id_text
from spectrarec.data.reading.reader import read_fresh
from spectrarec.errors import DataWarning, InputError, listing
from spectrarec.models.contract import Model
from spectrarec.models.reasons import explain
from spectrarec.ranking.pairs import Shortlist
from spectrarec.ranking.query import Query
from spectrarec.ranking.request import as_list, filters_from, fresh_events, moment_from
from spectrarec.ranking.topk import best_of, top_k, with_fallback

SOURCES = ("model", "popular-fallback")
_ITEMS_PER_BLOCK = 128


@dataclass(frozen=True, eq=False)
class Lists:
    best: Shortlist
    fallback: Mask
    reasons: list[str] | None

    def to_frame(self, users: pl.Series, items: Vocabulary) -> pl.DataFrame:
        columns = {
            USER: users[self.best.row],
            ITEM: items.take(self.best.item),
            "score": pl.Series(self.best.score, dtype=pl.Float32),
            "rank": pl.Series(self.best.place + 1),
            "source": pl.Series(SOURCES)[self.fallback.astype(np.uint32)],
        }
        if self.reasons is not None:
            columns["reason"] = pl.Series(self.reasons, dtype=pl.String)
        return pl.DataFrame(columns)


def lists_for(model: Model[Any], query: Query, with_reasons: bool = False) -> Lists:
    best, fallback = with_fallback(top_k(model, query), model.log, query)
    return Lists(best, fallback, explain(model, query, best, fallback) if with_reasons else None)


def query_for(
    log: EventLog,
    users: Any = None,
    k: int = 10,
    events: Any = None,
    allow: Any = None,
    deny: Any = None,
    exclude_seen: Any = None,
    at: Any = None,
) -> tuple[pl.Series, Query]:
    """The ids that the query's rows stand for, and the query. See `Recommender.recommend`."""
    filters, at = filters_from(log, k, allow, deny, exclude_seen), moment_from(at)
    if users is None and events is None:
        return log.users.ids, Query.of(log, np.arange(len(log.users)), filters, at)
    table = None if events is None else read_fresh(events, log)
    if users is not None:
        named = [id_text(user) for user in as_list(users)]
    else:
        assert table is not None
        named = [
            *log.users.text,
            *(table[USER].unique(maintain_order=True) if USER in table else []),
        ]
    ids = list(dict.fromkeys(named))
    fresh = None if table is None else _fresh_histories(log, ids, table)
    return log.users.typed(ids), Query.of(log, log.users.find(ids), filters, at, fresh)


def _fresh_histories(log: EventLog, ids: list[str], table: pl.DataFrame) -> Histories:
    if USER in table:
        row = Vocabulary(pl.Series(ids, dtype=pl.String)).find(table[USER])
        if len(row) and (row < 0).all():
            warnings.warn(
                f"None of the fresh events belongs to a user who was asked for. "
                f"They are of {listing(table[USER].unique(maintain_order=True), 3)}.",
                DataWarning,
                stacklevel=4,
            )
        table, row = table.filter(row >= 0), row[row >= 0]
    elif len(ids) == 1 or table.is_empty():
        row = np.zeros(table.height, np.int32)
    else:
        raise InputError("Fresh events need a user_id column, unless exactly one user is named.")
    columns = (
        column.to_list() for column in (table[ITEM], table[BEHAVIOR], table[TIME].dt.epoch("us"))
    )
    fresh, unknown = fresh_events(log, len(ids), row, *columns)
    if unknown:
        message = (
            f"Fresh events on items that the model has never seen are skipped: {listing(unknown)}."
        )
        warnings.warn(message, DataWarning, stacklevel=4)
    return fresh


@torch.no_grad()
def similar_items(model: Model[Any], items: Any, k: int) -> pl.DataFrame:
    log = model.log
    ids = list(dict.fromkeys(map(id_text, as_list(items))))
    anchors = log.items.find(ids)
    if (anchors < 0).any():
        unknown = listing(ids[index] for index in np.flatnonzero(anchors < 0))
        raise InputError(f"The model has never seen these items: {unknown}.")
    filters = filters_from(log, k, exclude_seen="all")
    parts = []
    for start in range(0, len(anchors), _ITEMS_PER_BLOCK):
        block = anchors[start : start + _ITEMS_PER_BLOCK]
        # Each row is a guest who has seen just that item, which so stays out of its own list.
        zeros = np.zeros(len(block), np.int64)
        seen = Histories(np.arange(len(block) + 1), block, zeros, zeros)
        found = best_of(model.similarity(block), Query(zeros - 1, seen, zeros == 0, zeros, filters))
        parts.append(Shortlist(found.row + start, found.item, found.score))
    best = Shortlist.joined(parts)
    return pl.DataFrame(
        {
            ITEM: log.items.take(anchors[best.row]),
            "similar_item_id": log.items.take(best.item),
            "score": best.score,
            "rank": best.place + 1,
        }
    )
