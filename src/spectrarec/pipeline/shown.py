"""The catalogue's columns that a request asks to see beside its lists."""

from typing import Any

import polars as pl

from spectrarec.arrays import Ints
from spectrarec.data.column import Column
from spectrarec.data.events import ITEM, USER, EventLog
from spectrarec.data.ids import take
from spectrarec.pipeline.filters import column_of
from spectrarec.pipeline.request import as_texts

_OURS = (USER, ITEM, "similar_item_id", "cart_id", "score", "rank", "source", "reason")


def shown_columns(log: EventLog, show: Any) -> dict[str, Column]:
    """By the name asked for; or, where a list has such a column itself, like `catalogue_rank`."""
    own = log.catalogue.table.columns if show is not None and log.catalogue else ()
    names = [
        name.strip()
        for given in map(str, as_texts(show))
        for name in ([given] if given in own else given.split(","))
    ]
    return {"catalogue_" * (name in _OURS) + name: column_of(log, name, "show") for name in names}


def with_shown(table: pl.DataFrame, shown: dict[str, Column], items: Ints) -> pl.DataFrame:
    """`items` holds each row's position, or -1 for an item that the model does not know."""
    if not shown:
        return table
    columns = [take(column.values, items.clip(0)).alias(name) for name, column in shown.items()]
    if (items < 0).any():
        columns = [column.set(pl.Series(items < 0), None) for column in columns]
    return table.hstack(columns)
