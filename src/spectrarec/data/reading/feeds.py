"""A Google Merchant feed in XML, as RSS or Atom."""

from xml.etree import ElementTree

import polars as pl

from spectrarec.data.reading.table import Table
from spectrarec.errors import InputError

NAMESPACE = b"base.google.com/ns"


def feed_table(document: str) -> Table:
    """A row per product. A field that is given several times is joined with `|`."""
    try:
        root = ElementTree.fromstring(document.lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"It is not valid XML: {error}.") from None
    rows = []
    for product in (*root.iterfind(".//{*}item"), *root.iterfind(".//{*}entry")):
        cells: dict[str, list[str]] = {}
        for field in product:
            if not len(field) and field.text:  # one with parts, such as shipping, is left out
                cells.setdefault(field.tag.rpartition("}")[2], []).append(field.text.strip())
        rows.append({name: "|".join(values) for name, values in cells.items()})
    return Table.of(pl.DataFrame(rows, infer_schema_length=None))
