"""From a product export to a catalogue."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from spectrarec.data.catalogue import Catalogue
from spectrarec.data.cells import as_numbers, plain_name
from spectrarec.data.changes import with_catalogue
from spectrarec.data.events import EventLog
from spectrarec.data.ids import Vocabulary
from spectrarec.data.products.names import ROLES, VARIANT_NAME, ItemOptions, usual_columns
from spectrarec.data.products.stock import on_sale, stock_columns
from spectrarec.data.products.variants import with_product_cells
from spectrarec.data.reading.coding import column_ids, without_nulls
from spectrarec.data.reading.files import Inputs, naming
from spectrarec.errors import DataWarning, InputError
from spectrarec.text import quoted

_FOOTER = r"(?i)(grand )?totals?:?|sum|summe"  # a last row that starts so is no product
# Numbers that lose nothing by being stored as such: not 007, nor a barcode.
_WHOLE, _DECIMAL = r"^(0|-?[1-9]\d{0,9})$", r"^-?(0|[1-9]\d{0,9})(\.\d+)?$"


def read_items(
    source: Any,
    events: EventLog | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    separator: str | None = None,
) -> Catalogue:
    """Read a product table. `fit` does this itself, unless you need the options.

    Args:
        source: A file or a table with a row per item, and any columns.
        events: With a log, the ids are taken from the column that matches its items best.
        columns: The column for any of `id`, `title`, `description`, `category`, `brand`, `tags`,
            `price` and `stock`, or "none". By default each is known by its name.
        encoding: The text encoding, such as `cp1251` or `shift_jis`.
        separator: The character between fields, or `tab`.
    """
    return read_products(source, events, columns=columns, encoding=encoding, separator=separator)


def read_products(
    source: Any, log: EventLog | None, earlier: Catalogue | None = None, **given: Any
) -> Catalogue:
    """The choices made for an `earlier` catalogue hold for the columns that this one has too."""
    options = ItemOptions.parse({name: value for name, value in given.items() if value})
    inputs, mode = Inputs(options), 0o666
    inputs.add(source)
    for path in inputs.files:
        mode &= path.stat().st_mode if path.is_file() else mode
    table, known = with_product_cells(_one_table(inputs)), None if log is None else log.items
    choices = options.columns
    if earlier is not None:
        with naming(inputs.found[0].name):
            table = table if "id" in choices else _with_earlier_ids(table, earlier)
        before = {"id": earlier.roles["id"], **earlier.choices}
        choices = {r: n for r, n in before.items() if n in table or n == "none"} | choices
    with naming(inputs.found[0].name):
        catalogue = _catalogue(table, choices, known, may_all_be_new=earlier is not None)
    return replace(catalogue, mode=mode | 0o600)


def with_items(log: EventLog, items: Any) -> EventLog:
    """The log with a catalogue, from anything that `fit` takes as `items`."""
    if items is None:
        return log
    catalogue = items if isinstance(items, Catalogue) else read_items(items, log)
    if not _matches(catalogue.ids.ids, log.items):
        raise no_match(catalogue.table, catalogue.roles["id"], log.items)
    log = with_catalogue(log, catalogue)
    assert log.catalogue is not None
    log.catalogue.require_some_stock()
    return log


def _with_earlier_ids(table: pl.DataFrame, earlier: Catalogue) -> pl.DataFrame:
    """Changes may name products by another of the catalogue's columns, such as their handle."""
    own_id, theirs = earlier.roles["id"], {plain_name(n): n for n in earlier.table.columns}
    keys = usual_columns("id", table.columns)
    if not keys or any(theirs.get(plain_name(key), own_id) == own_id for key in keys):
        return table
    key = table[keys[0]].cast(pl.String)
    old = earlier.table[theirs[plain_name(key.name)]].cast(pl.String)
    if len(unknown := key.filter(~key.is_in(old.drop_nulls().implode())).drop_nulls()):
        raise InputError(
            f"No product has the {key.name} {quoted(unknown, 3)}. A new one needs its {own_id}."
        )
    ids = pl.DataFrame({key.name: old, own_id: earlier.ids.ids})
    return table.with_columns(key).join(ids, key.name, maintain_order="left")


def _one_table(inputs: Inputs) -> pl.DataFrame:
    """Several files or sheets are parts of one table, if they have the same columns."""
    frames = {}
    for each in inputs.found:
        with naming(each.name):
            chunks = each.table.load(each.table.sample.columns)
            frame = pl.concat(chunks, how="vertical_relaxed")
        frames[each.name] = pl.DataFrame([c for c in map(_cleaned, frame) if c is not None])
    if not frames:
        raise InputError(" ".join(f"{name}: {why}" for name, why in inputs.skipped.items()))
    if len({frozenset(frame.columns) for frame in frames.values()}) > 1:
        raise InputError(
            f"{quoted(frames)} have different columns. Give the one that lists the products."
        )
    return pl.concat(frames.values(), how="diagonal_relaxed")


def _cleaned(column: pl.Series) -> pl.Series | None:
    """Text, a number, a flag or a date, with null for an empty cell; None for anything nested."""
    if isinstance(column.dtype, pl.List | pl.Array) and not column.dtype.inner.is_nested():
        column = column.cast(pl.List(pl.String)).list.join("|")
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
        return None
    if column.dtype.is_float():
        return column.set(~column.is_finite().fill_null(False), None)
    if column.dtype.is_integer() or column.dtype in (pl.Boolean, pl.Date, pl.Datetime):
        return column
    # Shopify and WooCommerce guard a number against spreadsheets with an apostrophe.
    text = column.cast(pl.String).str.replace(r"^'([-+=@\d][^']*)$", "$1")
    return without_nulls(text, but=["NA", "None", "Nan", "NAN", "Nat"])


def _catalogue(
    table: pl.DataFrame, choices: Mapping[str, str], known: Vocabulary | None, may_all_be_new: bool
) -> Catalogue:
    table = table.filter(pl.any_horizontal(pl.all().is_not_null())) if table.width else table
    if table.height and re.fullmatch(_FOOTER, str(table.item(-1, 0))):
        table = table.head(-1)
    if table.is_empty():
        raise InputError("It lists no products.")
    given = {role: _named(table, name) for role, name in choices.items()}
    roles = _roles(table, given, known)
    if known is not None and not may_all_be_new and not _matches(table[roles["id"]], known):
        column_ids(table[roles["id"]])  # it may say why
        raise no_match(table, roles["id"], known)
    stock = [*filter(None, [given["stock"]])] if "stock" in given else stock_columns(table)
    in_stock = on_sale(table, stock) if stock or "stock" not in given else None
    if "price" in roles:
        table = table.with_columns(_prices(table[roles["price"]]))
    ids = column_ids(table[roles["id"]])
    # Rows with one id are variants. The item is in stock if any is, and such a row describes it.
    flag = pl.repeat(True, table.height, eager=True) if in_stock is None else in_stock
    rows = pl.DataFrame({"id": ids, "in_stock": flag}).with_row_index().drop_nulls()
    rows = rows.sort("id", "in_stock", descending=[False, True], maintain_order=True)
    table = table[rows["index"]]
    if not (firsts := rows["id"].is_first_distinct()).all():
        table = table.with_columns(pl.all().backward_fill().over(rows["id"])).filter(firsts)
        rows = rows.filter(firsts)
    keep_text = {roles[role] for role in ("id", "title") if role in roles}
    table = table.with_columns(_typed(c) for c in table if c.name not in keep_text).rechunk()
    return Catalogue(
        Vocabulary(rows["id"].rechunk()),
        table,
        roles | ({"stock": stock[0]} if stock else {}),
        rows["in_stock"].to_numpy(writable=True),
        np.ones(table.height, bool),
        choices={role: name or "none" for role, name in given.items()},
    )


def _named(table: pl.DataFrame, name: str) -> str | None:
    alike = [own for own in table.columns if plain_name(own) == plain_name(name)]
    if not alike and name.lower() != "none":
        raise InputError(f"It has no column {name!r}, only {quoted(table.columns, 30)}.")
    return name if name in alike else next(iter(alike), None)


def _roles(
    table: pl.DataFrame, given: Mapping[str, str | None], known: Vocabulary | None
) -> dict[str, str]:
    """Every role but `stock`, which several columns may share."""
    filled = [column.name for column in table if column.count()]
    chosen = {role: next(iter(usual_columns(role, filled)), None) for role in ROLES[1:-1]}
    if chosen["title"] is None:  # an order system's only text about a product
        chosen["title"], chosen["description"] = chosen["description"], None
    names = [name for name in (VARIANT_NAME, chosen["title"]) if name in filled]
    own_id = given.get("id") or _id_column(table, usual_columns("id", filled), names, known)
    if VARIANT_NAME in filled and not usual_columns("handle", [own_id]):
        chosen["title"] = VARIANT_NAME
    roles = {"id": own_id} | chosen | {r: n for r, n in given.items() if r not in ("id", "stock")}
    return {role: name for role, name in roles.items() if name}


def _id_column(
    table: pl.DataFrame, usual: list[str], titles: list[Any], known: Vocabulary | None
) -> str:
    """A log names its items by their titles where it has nothing better."""
    if known is not None and (columns := [*usual, *titles]):
        matches = [_matches(table[name], known) for name in columns]
        if any(matches):
            return str(columns[matches.index(max(matches))])
    if not usual:
        raise InputError(
            f"None of its columns has a usual name for the item id: {quoted(table.columns)}. "
            "Name it with --items-column id=NAME."
        )
    return usual[0]


def _matches(column: pl.Series, known: Vocabulary) -> int:
    return int((known.find(column.drop_nulls().unique().to_list()) >= 0).sum())


def no_match(table: pl.DataFrame, name: str, known: Vocabulary) -> InputError:
    others = [own for own in table.columns if 2 * _matches(table[own], known) > len(known)]
    return InputError(
        f"No id of the catalogue is in the log. Those in its column {name!r} look like "
        f"{str(table[name].drop_nulls()[0])!r}, and the log's like {known.text[0]!r}. Name the "
        f"right column with --items-column id={others[0] if others else 'NAME'}."
    )


def _prices(column: pl.Series) -> pl.Series:
    if column.dtype.is_numeric():
        return column
    prices = as_numbers(column.cast(pl.String))
    if len(unread := column.filter(prices.is_null()).drop_nulls()):
        warnings.warn(
            f"{len(unread):,} of the catalogue's prices, such as {str(unread[0])[:40]!r}, are not "
            "clear numbers. They are taken to be unknown.",
            DataWarning,
            stacklevel=4,
        )
    return prices


def _typed(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String and column.count():
        for pattern, dtype in ((_WHOLE, pl.Int64), (_DECIMAL, pl.Float64)):
            if column.str.contains(pattern).all():
                return column.cast(dtype)
    return column
