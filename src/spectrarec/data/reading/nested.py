"""Nested exports as flat tables: a row for each item of each event."""

import polars as pl

from spectrarec.data.reading.names import USUAL_NAMES, plain_name

_ITEM_NAMES = frozenset(USUAL_NAMES["item"].split())
_LISTS_AS_TEXT = ("products", "items")


def flatten(frame: pl.DataFrame) -> pl.DataFrame:
    """Nested fields are named `parent/child`. Only lists that hold items are expanded."""
    for name, dtype in frame.schema.items():
        if isinstance(dtype, pl.Struct):
            fields = [f"{name}/{field.name}" for field in dtype.fields]
            frame = frame.with_columns(frame[name].struct.rename_fields(fields))
            return flatten(frame.unnest(name))
        if isinstance(dtype, pl.List) and _holds_items(name, dtype):
            return flatten(frame.explode(name, empty_as_null=True))
        if _is_list_as_text(frame[name]):
            lists = frame[name].str.strip_chars().replace("", None)
            return flatten(frame.with_columns(lists.str.json_decode(infer_schema_length=None)))
    return frame


def has_lists_as_text(sample: pl.DataFrame) -> bool:
    return any(map(_is_list_as_text, sample))


def _is_list_as_text(column: pl.Series) -> bool:
    """Segment writes an order's products as JSON inside a cell."""
    if column.dtype != pl.String or plain_name(column.name) not in _LISTS_AS_TEXT:
        return False
    return bool(column.str.contains(r"^\s*\[\s*\{").any())


def _holds_items(name: str, dtype: object) -> bool:
    if isinstance(dtype, pl.List):
        return _holds_items(name, dtype.inner)
    if isinstance(dtype, pl.Struct):
        return any(_holds_items(field.name, field.dtype) for field in dtype.fields)
    return plain_name(name) in _ITEM_NAMES
