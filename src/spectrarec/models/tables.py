"""From Python's arguments to a request, and from its answer to a table in the user's own ids."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from spectrarec.arrays import Floats, Ints
from spectrarec.data.events import ITEM, USER, EventLog
from spectrarec.data.histories import Histories
from spectrarec.data.ids import id_text, none_known, take
from spectrarec.data.pairs import Pairs
from spectrarec.data.reading.carts import CART, read_carts
from spectrarec.data.reading.fresh import Record, read_fresh
from spectrarec.errors import DataWarning, InputError
from spectrarec.models.contract import Model
from spectrarec.pipeline.answer import ORIGIN_COLUMN, Answer, answer
from spectrarec.pipeline.fresh import FreshEvent, fresh_histories
from spectrarec.pipeline.lists import ItemLists
from spectrarec.pipeline.request import Request, as_list
from spectrarec.pipeline.rerank import UNKNOWN_REASON, Reranking
from spectrarec.pipeline.shown import shown_columns, with_shown
from spectrarec.pipeline.similar import similar_lists
from spectrarec.text import quoted

_ENTRIES_PER_PART = 500_000


def checked(method: str, options: Mapping[str, Any], known: type) -> dict[str, Any]:
    """Python does not check the names of keywords that a method gathers."""
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(f"{method}() got an unexpected keyword argument {quoted(unknown)}")
    return {**options}


def request_for(
    log: EventLog, users: Any = None, k: int = 10, events: Any = None, **options: Any
) -> tuple[pl.Series, Request]:
    """The id of each row, and the request. The arguments are `Recommender.recommend`'s."""
    _warn_of_strange_filters(log, options)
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


def list_tables(
    model: Model[Any], users: pl.Series, request: Request, show: Any = None
) -> Iterator[pl.DataFrame]:
    """The table of `recommend`, a part at a time."""
    for ids, part in in_parts(users, request):
        yield list_table(model.log, ids, part, answer(model, part), show)


def in_parts(
    users: pl.Series, request: Request, fewest: int = 1
) -> list[tuple[pl.Series, Request]]:
    longest = int(request.k.max(initial=1))
    size = max(min(_ENTRIES_PER_PART // longest, -(-len(request) // fewest)), 1)
    parts = request.split(size) or [request]
    return [(users.slice(number * size, size), part) for number, part in enumerate(parts)]


def list_table(
    log: EventLog, users: pl.Series, request: Request, found: Answer, show: Any
) -> pl.DataFrame:
    table = found.to_frame(users, log.items, bool(request.explain.any()))
    return with_shown(table, shown_columns(log, show), found.lists.item)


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
        strangers = quoted(dict.fromkeys(record.user for record in records), 3)
        message = (
            "None of the fresh events belongs to a user who was asked for. "
            f"They are of {strangers}."
        )
        warnings.warn(message, DataWarning, stacklevel=4)
    histories, skipped = fresh_histories(log, len(ids), events)
    for what, names in (("on items", skipped.items), ("of behaviours", skipped.behaviors)):
        if names:
            message = (
                f"Fresh events {what} that the model has never seen are skipped: {quoted(names)}."
            )
            warnings.warn(message, DataWarning, stacklevel=4)
    return histories


def _warn_of_strange_filters(log: EventLog, options: dict[str, Any]) -> None:
    for name in ("allow", "deny"):
        if options.get(name) is not None:
            ids = options[name] = as_list(options[name])
            if ids and not any(each in log.items for each in ids):
                warnings.warn(none_known(name, ids, log.items), DataWarning, stacklevel=4)


def _one_user(log: EventLog, user: Any, events: Any) -> tuple[str | None, Histories | None]:
    """The user's id, which fresh events can also give; and those events."""
    records = [] if events is None else read_fresh(events, log)
    if user is not None:
        name: str | None = id_text(user)
    elif len(named := dict.fromkeys(record.user for record in records)) <= 1:
        name = next(iter(named), None)
    else:
        raise InputError(f"The fresh events are of several users, {quoted(named, 3)}. Name one.")
    return name, _histories(log, [name or ""], records) if records else None


def known_items(log: EventLog, items: Any) -> Ints:
    """The position of each distinct item."""
    ids = as_list(items)
    found = log.items.find(ids)
    if (found < 0).any():
        unknown = quoted(id_text(ids[index]) for index in np.flatnonzero(found < 0))
        raise InputError(f"The model has never seen these items: {unknown}.")
    return np.array([*dict.fromkeys(found.tolist())], np.int32)


def similar_table(
    model: Model[Any], items: Any, k: int, show: Any = None, **options: Any
) -> pl.DataFrame:
    log = model.log
    anchors, shown = known_items(log, items), shown_columns(log, show)
    _warn_of_strange_filters(log, options)
    best = similar_lists(model, anchors, Request.of(log, np.full(1, -1), k, **options))
    columns = {
        ITEM: log.items.take(anchors[best.row]),
        "similar_item_id": log.items.take(best.item),
        "score": best.score,
        "rank": best.rank,
    }
    return with_shown(pl.DataFrame(columns), shown, best.item)


def together_table(
    model: Model[Any],
    items: Any,
    carts: Any,
    user: Any,
    k: int,
    events: Any = None,
    show: Any = None,
    **options: Any,
) -> pl.DataFrame:
    log, shown = model.log, shown_columns(model.log, show)
    if (items is None) == (carts is None):
        raise InputError("Give the items of one cart, or a table of carts, but not both.")
    _warn_of_strange_filters(log, options)
    name, fresh = _one_user(log, user, events)
    if carts is None:
        ids, owners, cart_ids = as_list(items), [name], None
        row: Ints = np.zeros(len(ids), np.int32)
    else:
        table = read_carts(carts)
        cart_ids, owners, row = _cart_rows(table, name)
        ids, row = table[ITEM].drop_nulls().to_list(), row[table[ITEM].is_not_null().to_numpy()]
        fresh = fresh and fresh.take(np.array([-(owner != name) for owner in owners]))
    found = log.items.find(ids)
    if strange := dict.fromkeys(id_text(ids[n]) for n in np.flatnonzero(found < 0)):
        if carts is not None and (found < 0).all():
            raise InputError(none_known("the carts", ids, log.items))
        message = f"Items that the model has never seen are skipped: {quoted(strange)}."
        warnings.warn(message, DataWarning, stacklevel=3)
    pairs = Pairs.of(len(owners), row[found >= 0], found[found >= 0])
    cart = ItemLists(pairs.offsets, pairs.item.astype(np.int32))
    users = log.users.find(owner or "" for owner in owners)  # no id is empty
    listed = answer(model, Request.of(log, users, k, events=fresh, cart=cart, **options))
    lists = listed.lists
    columns = [
        *([] if cart_ids is None else [take(cart_ids, lists.row)]),
        log.items.take(lists.item).alias(ITEM),
        pl.Series("score", lists.score),
        pl.Series("rank", lists.rank),
        *([pl.Series("reason", listed.reasons, pl.String)] if options.get("explain") else []),
    ]
    return with_shown(pl.DataFrame(columns), shown, lists.item)


def _cart_rows(table: pl.DataFrame, user: str | None) -> tuple[pl.Series, list[Any], Ints]:
    """Each cart's id and user, in the order of the table; and [lines]: the cart of each."""
    own = pl.col(USER).cast(pl.String) if USER in table else pl.lit(None, pl.String)
    carts = table.with_columns(own.alias(USER)).group_by(CART, maintain_order=True)
    owners = carts.agg(pl.col(USER).drop_nulls().unique())
    if len(shared := owners.filter(pl.col(USER).list.len() > 1)):
        raise InputError(f"The cart {shared[CART][0]!r} has several users.")
    row = table[CART].replace_strict(owners[CART], np.arange(len(owners)), return_dtype=pl.Int32)
    return owners[CART], [own or user for own in owners[USER].list.first()], row.to_numpy()


def rerank_table(
    model: Model[Any],
    user: Any,
    items: Any,
    k: int | None,
    events: Any = None,
    show: Any = None,
    **options: Any,
) -> pl.DataFrame:
    log, shown = model.log, shown_columns(model.log, show)
    _warn_of_strange_filters(log, options)
    name, fresh = _one_user(log, user, events)
    asked = Reranking.of(
        log, log.users.find([name or ""]), as_list(items), k, events=fresh, **options
    )
    listed = answer(model, asked.request)
    item, score, origin, unknown, removed = asked.result(*listed.lists[1:], listed.fallback)
    if removed:
        warnings.warn(f"The filters removed {quoted(removed)}.", DataWarning, stacklevel=3)
    ids = log.items.take(item[: len(item) - len(unknown)])
    owner = pl.Series([None], dtype=log.users.dtype) if name is None else log.users.typed([name])
    columns = [
        (log.items.typed([*ids, *unknown]) if unknown else ids).alias(ITEM),
        pl.Series("score", score),
        pl.Series("rank", np.arange(1, len(item) + 1)),
        take(ORIGIN_COLUMN, origin),
    ]
    if options.get("explain"):
        reasons = [*listed.reasons, *[UNKNOWN_REASON] * len(unknown)][: len(item)]
        columns.append(pl.Series("reason", reasons, pl.String))
    table = owner.new_from_index(0, len(item)).to_frame(USER).hstack(columns, in_place=True)
    return with_shown(table, shown, item)


def audience_table(log: EventLog, chances: Floats, k: int | None) -> pl.DataFrame:
    best = np.argsort(-chances, kind="stable")[:k]
    rank = np.arange(1, len(best) + 1)
    return pl.DataFrame({USER: log.users.take(best), "chance": chances[best], "rank": rank})
