"""Nested exports as flat tables: a row for each item of each event."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from spectrarec.data.cells import plain_name
from spectrarec.data.reading.names import USUAL_NAMES
from spectrarec.data.reading.table import SAMPLE_ROWS, NotEventsError, Table, sample_of
from spectrarec.data.reading.text import Text
from spectrarec.errors import InputError

_LISTS_AS_TEXT = ("products", "items")
_LINE_ITEMS = re.compile(r"lineitems|lineitem\d+")
_DEEPEST = 8
_KEY = r'"[\w .-]{1,40}"\s*:\s*[^\sn]'  # with the start of its value, unless that is null


def flat(table: Table) -> Table:
    """Nested fields are named `parent/child`. Only lists that hold items are expanded."""
    own = table.sample.columns
    nested = [name for name in own if _holds_rows(table.sample[name])]
    if not nested and not any(isinstance(kind, pl.Struct) for kind in table.sample.dtypes):
        return table
    sample = _flatten(table.sample)

    def load(names: list[str]) -> Iterator[pl.DataFrame]:
        needed = [n for n in own if n in nested or any(f"{w}/".startswith(f"{n}/") for w in names)]
        for chunk in map(_flatten, table.load(needed)):
            yield chunk.select(
                chunk[n] if n in chunk else pl.lit(None, sample[n].dtype).alias(n) for n in names
            )

    return replace(table, sample=sample, load=load)


def json_lines(text: Text) -> Table:
    """Each field's type comes from a sample that has every key, so an odd one stops nothing."""
    examples: dict[str, str] = {}
    records: list[str] = []
    for block in text.blocks():
        lines = pl.DataFrame({"line": pl.Series([block.decode()]).str.split("\n").explode()})
        lines = lines.filter(pl.col("line").str.strip_chars() != "")
        records = records or sample_of(lines)["line"].to_list()
        keys = lines.with_columns(key=pl.col("line").str.extract_all(_KEY)).explode("key")
        examples = (
            dict(
                keys.unique("key", keep="first", maintain_order=True)
                .select("key", "line")
                .head(SAMPLE_ROWS)
                .rows()
            )
            | examples
        )
    sampled = [*dict.fromkeys([*records, *examples.values()])]
    kind = _kind_of([_parsed(line) for line in sampled])
    if not isinstance(kind, pl.Struct):
        raise NotEventsError("It is JSON, but not a list of events.")

    def chunks(blocks: Iterable[bytes], names: list[str]) -> Iterator[pl.DataFrame]:
        types = {field.name: field.dtype for field in kind.fields if field.name in names}
        as_text = {name: _as_text(dtype) for name, dtype in types.items()}
        for block in filter(bytes.strip, blocks):
            chunk = pl.read_ndjson(block, schema=as_text, ignore_errors=True)
            yield chunk.with_columns(_typed(chunk[name], dtype) for name, dtype in types.items())

    sample = next(chunks(["\n".join(sampled).encode()], [field.name for field in kind.fields]))
    return Table(sample, lambda names: chunks(text.blocks(), names))


def as_json_lines(document: bytes) -> bytes:
    """A JSON array of events, or one event, with a line for each."""
    parsed = _parsed(document.decode())
    return "\n".join(map(json.dumps, parsed if isinstance(parsed, list) else [parsed])).encode()


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"It is not valid JSON ({error}), in {text[:60]!r}.") from None


def _kind_of(values: list[Any], depth: int = 0) -> Any:
    """One type for JSON values; None for those that hold nothing that could be used."""
    objects = [value for value in values if isinstance(value, dict) and value]
    lists = [value for value in values if isinstance(value, list) and value]
    if objects and depth < _DEEPEST:
        fields: dict[str, list[Any]] = {}
        for each in objects:
            for name, value in each.items():
                fields.setdefault(name, []).append(value)
        kinds = {
            name: _kind_of(own, depth + 1) for name, own in fields.items() if name.isprintable()
        }
        usable = {name: kind for name, kind in kinds.items() if kind is not None}
        return pl.Struct(usable) if usable else None
    if lists and depth < _DEEPEST:
        inner = _kind_of([value for each in lists for value in each], depth + 1)
        return None if inner is None else pl.List(inner)
    types = {type(value) for value in values if value is not None}
    return (
        pl.Int64 if types == {int} else pl.Float64 if types and types <= {int, float} else pl.String
    )


def _as_text(dtype: Any) -> Any:
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _as_text(field.dtype) for field in dtype.fields})
    return pl.List(_as_text(dtype.inner)) if isinstance(dtype, pl.List) else pl.String


def _typed(text: pl.Series, dtype: Any) -> pl.Series:
    """Numbers as numbers, unless a value beyond the sample is not one."""
    try:
        return text.cast(dtype)
    except pl.exceptions.InvalidOperationError:
        return text


def _flatten(frame: pl.DataFrame) -> pl.DataFrame:
    if packed := [column.name for column in frame if _is_line_items(column)]:
        return _flatten(_with_line_items(frame, packed))
    for name, dtype in frame.schema.items():
        if isinstance(dtype, pl.Struct):
            fields = frame[name].struct.unnest().rename(lambda field: f"{name}/{field}")  # noqa: B023
            return _flatten(
                frame.select(pl.selectors.all() - pl.selectors.by_name(name)).with_columns(fields)
            )
        if isinstance(dtype, pl.List) and _holds_items(name, dtype):
            return _flatten(frame.explode(name, empty_as_null=True))
        if _is_list_as_text(frame[name]):
            cells = [_parsed(cell) if cell and cell.strip() else None for cell in frame[name]]
            text = pl.Series(name, [json.dumps(cell) for cell in cells])
            return _flatten(frame.with_columns(text.str.json_decode(_as_text(_kind_of(cells)))))
    return frame


def _with_line_items(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """WooCommerce's exports write `name:Tea|product_id:7|quantity:2`, with `;` between items."""
    cells = pl.concat_str(names, separator=";", ignore_nulls=True)
    items = cells.str.extract_all(r"(?:[^;]|;[^;|:]*\|)+")  # a `;` in a name starts no item
    rows = frame.with_columns(items.alias(names[0])).explode(names[0], empty_as_null=True)
    fields = {"product_id": "product_id", "sku": "sku", "name": "item_name", "quantity": "quantity"}
    return rows.with_columns(
        pl.col(names[0]).str.extract(rf"(?:^|\|){key}:([^|]*)").alias(f"{names[0]}/{name}")
        for key, name in fields.items()
    ).drop(names)


def _holds_rows(column: pl.Series) -> bool:
    is_list = column.dtype.is_nested() and _holds_items(column.name, column.dtype)
    return (
        is_list or _is_list_as_text(column) or bool(_LINE_ITEMS.fullmatch(plain_name(column.name)))
    )


def _is_line_items(column: pl.Series) -> bool:
    return column.dtype == pl.String and bool(_LINE_ITEMS.fullmatch(plain_name(column.name)))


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
    return plain_name(name) in USUAL_NAMES["item"]
