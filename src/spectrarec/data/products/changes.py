"""A later product table: a whole new catalogue, or changes to some products or columns."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from spectrarec.data.events import EventLog
from spectrarec.data.products.catalogue import Catalogue
from spectrarec.data.products.names import usual_columns
from spectrarec.data.products.reader import no_match, read_products, with_items
from spectrarec.data.products.stock import on_sale, stock_columns
from spectrarec.data.reading.names import plain_name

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
    covered = old.described[rows[rows >= 0]].sum() / old.described.sum()
    is_whole = covered >= _WHOLE and old.roles.keys() <= new.roles.keys()
    log = log.with_catalogue(new)
    assert log.catalogue is not None
    if is_whole:
        log.catalogue.require_some_stock()
    merged = _merged(old.aligned(log.items), log.catalogue, is_whole)
    return replace(log, catalogue=merged)


def _merged(old: Catalogue, new: Catalogue, is_whole: bool) -> Catalogue:
    """Both have a row for each item. What a whole catalogue no longer has is no longer sold."""
    given, targets = pl.Series(new.described), _targets(old, new)
    table = old.table.with_columns(
        _overlaid(old.table.get_column(target, default=None), new.table[name], given).alias(target)
        for name, target in targets.items()
    )
    if is_whole:
        table = table.select(pl.selectors.by_name(*targets.values()))
    in_stock = np.where(new.described, _stock(old, new, table, targets), old.in_stock)
    return replace(
        old,
        table=table.rechunk(),
        roles={role: targets[name] for role, name in new.roles.items()} | {**old.roles},
        in_stock=np.where(new.described, new.in_stock, ~old.described) if is_whole else in_stock,
        described=old.described | new.described,
        mode=old.mode & new.mode,
        choices={**old.choices, **new.choices},
    )


def _targets(old: Catalogue, new: Catalogue) -> dict[str, str]:
    """For each new column: the old one of the same role or name, or else itself."""
    by_name = {plain_name(name): name for name in old.table.columns}
    by_role = {name: old.roles[role] for role, name in new.roles.items() if role in old.roles}
    targets = {n: by_role.get(n) or by_name.get(plain_name(n), n) for n in new.table.columns}
    return {n: own for n, own in targets.items() if n in by_role or own not in by_role.values()}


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
        stock = [old.roles["stock"]] if "stock" in old.roles else []
    else:
        return old.in_stock
    # A new product's empty cell must not be taken for "stock is not tracked".
    return np.where(old.described, on_sale(table, stock).to_numpy(), new.in_stock)
