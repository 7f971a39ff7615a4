"""Looking things up in the served model: its items, and a user's events."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from spectrarec.data.catalogue import Catalogue
from spectrarec.data.events import EventLog
from spectrarec.data.ids import Vocabulary
from spectrarec.serving.schemas import HTTPError

_SHOWN = ("title", "category", "brand", "price")
_SEARCHED = ("title", "category", "brand", "tags")
_EPOCH, _LATEST = datetime.fromtimestamp(0, UTC), 2**57  # about the year 6500


def search_items(log: EventLog, query: str, k: int) -> dict[str, Any]:
    """The item with this id, and then those that have all its words, by what sells now."""
    text, matches = _searched_text(log.items, log.catalogue), np.ones(len(log.items), bool)
    for word in _plain(pl.Series([query]))[0].split():
        matches &= text.str.contains(word, literal=True).to_numpy()
    found = log.recent_best_sellers[matches[log.recent_best_sellers]][:k].tolist()
    exact = [n for n in log.items.find([query]).tolist() if n >= 0]
    items = [_described(log, item) for item in dict.fromkeys(exact + found)]
    return {"items": items[:k], "total": max(int(matches.sum()), len(exact))}


def user_history(log: EventLog, user: str, k: int) -> dict[str, Any]:
    """The newest first."""
    if user not in log.users:
        raise HTTPError(404, f"The model has no events of the user {user!r}.", "id")
    row = log.users.find([user])
    history = log.history.take(row, k)
    events = [
        _described(log, item) | {"behavior": log.behaviors[behavior], "timestamp": _time(log, time)}
        for item, behavior, time in zip(
            history.item.tolist(), history.behavior, history.time.tolist(), strict=True
        )
    ]
    return {"events": events[::-1], "total": int(log.history.lengths[row[0]])}


def _described(log: EventLog, item: int) -> dict[str, Any]:
    found = {"item_id": log.items.values[item], "in_stock": True}
    if (catalogue := log.catalogue) is not None:
        found["in_stock"] = bool(catalogue.in_stock[item])
        found |= {role: own.objects[item] for role in _SHOWN if (own := catalogue.role(role))}
    return found


def _time(log: EventLog, time: int) -> str | None:
    is_real = log.timed and log.dated and 0 <= time < _LATEST
    return (_EPOCH + timedelta(microseconds=time)).isoformat() if is_real else None


@lru_cache(maxsize=1)
def _searched_text(items: Vocabulary, catalogue: Catalogue | None) -> pl.Series:
    columns = [own.text for role in _SEARCHED if catalogue and (own := catalogue.role(role))]
    joined = pl.concat_str(items.ids.cast(pl.String), *columns, separator=" ", ignore_nulls=True)
    return _plain(pl.select(joined).to_series())


def _plain(text: pl.Series) -> pl.Series:
    """Without case or accents, so that `cafe` finds `Café`."""
    return text.str.normalize("NFKD").str.replace_all("[\u0300-\u036f]", "").str.to_lowercase()
