"""Exports that give a product one row, and each of its variants another."""

import polars as pl

from spectrarec.data.products.names import VARIANT_NAME, usual_columns


def with_product_cells(table: pl.DataFrame) -> pl.DataFrame:
    """Each variant's row, completed with what only its product's row says."""
    if handles := usual_columns("handle", table.columns):
        return _shopify(table, table[handles[0]])
    if {"Parent", "ID", "SKU"} <= {*table.columns}:
        return _woocommerce(table)
    return table


def _shopify(table: pl.DataFrame, handle: pl.Series) -> pl.DataFrame:
    """A product's first row is also its first variant. Other rows may hold just an image."""
    rows = pl.int_range(table.height, eager=True)
    numbered = pl.DataFrame({"row": rows, "handle": handle})
    first = numbered.select(pl.col("row").min().over("handle")).to_series()
    is_variant = (first != rows) & handle.is_not_null()
    filled = _inherit(table, first.zip_with(is_variant, rows), is_variant)
    options, titles = (usual_columns(kind, table.columns) for kind in ("options", "title"))
    if options and titles and VARIANT_NAME not in table:
        # As an order export names a line item.
        chosen = pl.concat_str(options, separator=" / ", ignore_nulls=True)
        suffix = pl.when(~chosen.is_in(["", "Default Title"])).then(chosen)
        name = pl.concat_str(titles[0], suffix, separator=" - ", ignore_nulls=True)
        filled = filled.with_columns(name.alias(VARIANT_NAME))
        return filled.filter(~is_variant | table[options[0]].is_not_null())
    return filled


def _woocommerce(table: pl.DataFrame) -> pl.DataFrame:
    """A variation names its product by SKU, or as `id:12`."""
    rows = {f"id:{own}": row for row, own in enumerate(table["ID"])}
    rows |= {str(sku): row for row, sku in enumerate(table["SKU"]) if sku is not None}
    parents = [rows.get(str(name), row) for row, name in enumerate(table["Parent"])]
    if "Published" in table:  # a draft's variations are not on sale, whatever their own rows say
        own = table["Published"].cast(pl.String)
        table = table.with_columns(
            own.zip_with((own[parents] == "1").fill_null(True), own[parents])
        )
    return _inherit(table, pl.Series(parents), table["Parent"].is_not_null())


def _inherit(table: pl.DataFrame, product: pl.Series, is_variant: pl.Series) -> pl.DataFrame:
    """A column that no variant fills belongs to the product. An id is never shared."""
    variants, ids = table.filter(is_variant), usual_columns("id", table.columns)
    shared = [name for name in table.columns if not variants[name].count() and name not in ids]
    return table.with_columns(table[name].gather(product) for name in shared)
