"""A later product table: a whole new catalogue, or changes to some products or columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from spectrarec.arrays import Mask
from spectrarec.data.catalogue import Catalogue
from spectrarec.data.cells import plain_name
from spectrarec.data.changes import with_catalogue
from spectrarec.data.events import EventLog
from spectrarec.data.products.names import usual_columns
from spectrarec.data.products.reader import no_match, read_products, with_items
from spectrarec.data.products.stock import on_sale, stock_columns

_WHOLE = 0.8  # a table that has this share of the products, and all roles, is a whole catalogue
_STOCK_RULES = ("tracker", "oversold", "published", "sold_out")


def with_later_items(log: EventLog, items: Any, **options: Any) -> EventLog:
    """Cells that `items` does not give stay as they are. The options are those of `read_items`."""
    old = log.catalogue
    if old is None:
        return with_items(
            log, items if isinstance(items, Catalogue) else read_products(items, log, **options)
        )
    new = items if isinstance(items, Catalogue) else read_products(items, log, old, **options)
    rows = log.items.find(new.ids.text)
    if (rows < 0).all() and 2 * len(rows) > old.described.sum():
        raise no_match(new.table, new.roles["id"], log.items)
    given = np.isin(np.arange(len(old.ids)), rows)
    expected = old.described & (old.in_stock | given)  # what was withdrawn is in no later export
    covered = float((expected & given).sum() / (expected.sum() or 1))
    is_whole = covered >= _WHOLE and old.roles.keys() <= new.roles.keys()
    log = with_catalogue(log, new)
    assert log.catalogue is not None
    if is_whole:
        log.catalogue.require_some_stock()
    merged = _merged(old.aligned(log.items), log.catalogue, is_whole)
    return replace(log, catalogue=merged)


def with_withdrawn(log: EventLog, old: Catalogue | None) -> EventLog:
    """A log for a new training, in which what has left the catalogue is no longer sold."""
    if old is None or (new := log.catalogue) is None:
        return log
    in_stock = _still_sold(old.aligned(log.items), new)
    return replace(log, catalogue=replace(new, in_stock=in_stock), gross=None)


def with_stock(log: EventLog, changes: Mapping[str, bool]) -> EventLog:
    """`changes` says by id what is in stock. Items that the log lacks are passed over."""
    assert log.catalogue is not None
    items, in_stock = log.items.find(changes), log.catalogue.in_stock.copy()
    in_stock[items[items >= 0]] = np.array([*changes.values()], bool)[items >= 0]
    return replace(log, catalogue=replace(log.catalogue, in_stock=in_stock), gross=None)


def stock_changes(old: EventLog, new: EventLog) -> dict[str, bool]:
    """By id, what has sold out or come back. `new` has the items of `old` at their positions."""
    if new.catalogue is None:
        return {}
    now = new.catalogue.in_stock[: len(old.items)]
    changed = np.flatnonzero(now != (old.catalogue.in_stock if old.catalogue else True))
    return {old.items.text[item]: bool(now[item]) for item in changed}


def _still_sold(old: Catalogue, whole: Catalogue) -> Mask:
    """An item that no catalogue has had is taken to be on sale."""
    return np.where(whole.described, whole.in_stock, old.in_stock & ~old.described)


def _merged(old: Catalogue, new: Catalogue, is_whole: bool) -> Catalogue:
    """Both have a row for each item. What a whole catalogue no longer has is no longer sold."""
    targets, table = _targets(old, new), old.table
    for name, target in targets.items():
        # In a partial table, an empty cell changes nothing.
        given = pl.Series(new.described) if is_whole else new.table[name].is_not_null()
        before = old.table.get_column(target, default=None)
        table = table.with_columns(_overlaid(before, new.table[name], given).alias(target))
    roles = {role: targets[name] for role, name in new.roles.items()}
    if is_whole:
        table = table.select(pl.selectors.by_name(*targets.values()))
    in_stock = np.where(new.described, _stock(old, new, table, targets), old.in_stock)
    return replace(
        old,
        table=table.rechunk(),
        roles=roles if is_whole else roles | {**old.roles},
        in_stock=_still_sold(old, new) if is_whole else in_stock,
        described=old.described | new.described,
        mode=old.mode & new.mode,
        choices={**old.choices, **new.choices},
    )


def _targets(old: Catalogue, new: Catalogue) -> dict[str, str]:
    """For each new column: the old one of the same name, or else of the same role; or itself."""
    by_name = {plain_name(name): name for name in old.table.columns}
    targets = {name: by_name.get(plain_name(name), name) for name in new.table.columns}
    for role, name in new.roles.items():
        is_free = role in old.roles and old.roles[role] not in targets.values()
        if is_free and (role == "id" or plain_name(name) not in by_name):
            targets[name] = old.roles[role]
    return targets


def _overlaid(old: pl.Series | None, new: pl.Series, given: pl.Series) -> pl.Series:
    if old is None:
        return new
    if old.dtype != new.dtype:
        are_numbers = all(each.dtype.is_numeric() or not each.count() for each in (old, new))
        old, new = (each.cast(pl.Float64 if are_numbers else pl.String) for each in (old, new))
    return new.zip_with(given, old)


def _stock(old: Catalogue, new: Catalogue, table: pl.DataFrame, targets: dict[str, str]) -> Any:
    """[items], for those in `new`. A count alone does not publish a draft, nor a price restock."""
    if old.choices.get("stock") == "none" and "stock" not in new.choices:
        return old.in_stock
    if "stock" in new.roles:
        counts = [new.roles["stock"]] if "stock" in new.choices else stock_columns(new.table)
        stock = [targets[name] for name in counts if name in targets]
    elif any(usual_columns(kind, new.table.columns) for kind in _STOCK_RULES):
        stock = [old.roles["stock"]] if "stock" in old.choices else stock_columns(table)
    else:
        return old.in_stock
    # A new product's empty cell must not be taken for "stock is not tracked".
    return np.where(old.described, on_sale(table, stock).to_numpy(), new.in_stock)
