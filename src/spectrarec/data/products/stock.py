"""Which rows of a product export can be bought now."""

import polars as pl

from spectrarec.data.cells import as_numbers
from spectrarec.data.products.names import usual_columns
from spectrarec.errors import InputError

# Without case, spaces or punctuation. `parent` is a variation whose product keeps the count.
_YES = (
    *("true", "yes", "y", "t", "ja", "instock", "available", "lieferbar", "unlimited", "parent"),
    *("limited", "limitedavailability", "lowstock", "onlineonly", "preorder", "presale"),
    *("backorder", "onbackorder", "continue", "notify"),
)
_NO = (
    *("false", "no", "n", "f", "nein", "outofstock", "soldout", "ausverkauft"),
    *("unavailable", "notavailable", "discontinued"),
)
_HIDDEN = (
    *("draft", "archived", "private", "pending", "trash", "deleted"),
    *("hidden", "unlisted", "inactive", "disabled"),
)


def stock_columns(table: pl.DataFrame) -> list[str]:
    """A `quantity` may as well be the size of a pack, such as 500 g."""
    counts = [
        name
        for name in usual_columns("quantity", table.columns)
        if as_numbers(table[name].cast(pl.String)).count() == table[name].count()
    ]
    return usual_columns("stock", table.columns) or counts


def on_sale(table: pl.DataFrame, stock: list[str]) -> pl.Series:
    """[rows]: whether each is published, and in stock by all of the `stock` columns.

    An empty cell says nothing against a row.
    """
    result = pl.repeat(True, table.height, eager=True)
    # A count of 0 stops no sale where the shop does not track it, or sells on regardless.
    uncounted = ~result
    for name in usual_columns("tracker", table.columns):
        uncounted |= table[name].is_null()
    for name in usual_columns("oversold", table.columns):
        uncounted |= _meaning(table[name]).fill_null(False)
    for name in stock:
        said = _meaning(table[name])
        if len(unclear := table[name].filter(said.is_null()).drop_nulls()):
            raise InputError(
                f"It is not clear whether {unclear[0]!r}, in the column {name!r}, means in stock. "
                "Give a number, `in stock` or `out of stock`; or use --items-column stock=none."
            )
        result &= said.fill_null(True) | uncounted
    for name in usual_columns("sold_out", table.columns):
        result &= ~_meaning(table[name]).fill_null(False)
    for name in usual_columns("published", table.columns):
        result &= _meaning(table[name]).fill_null(True) & ~_words(table[name]).is_in(_HIDDEN)
    return result


def _words(column: pl.Series) -> pl.Series:
    """schema.org writes `https://schema.org/InStock`."""
    text = column.cast(pl.String).fill_null("").str.to_lowercase()
    return text.str.replace_all(r"^http.*/|[\W_]", "")


def _meaning(column: pl.Series) -> pl.Series:
    """True for a yes or a count above 0, false for a no, and null for anything else."""
    words = _words(column)
    counts = as_numbers(column.cast(pl.String).str.replace(r"^>|\+$", ""))
    known = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)
    return words.replace_strict(known, default=counts > 0, return_dtype=pl.Boolean)
