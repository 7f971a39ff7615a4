"""One period of a backtest: lists from all that came before it, beside what was then bought."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from spectrarec.data.changes import with_catalogue
from spectrarec.data.events import ITEM, USER, EventLog
from spectrarec.data.ids import Vocabulary
from spectrarec.data.lines import NO_LINES
from spectrarec.data.reading.reader import read_events
from spectrarec.data.splits import cut_at
from spectrarec.models.base import Recommender

_PAIR = [USER, ITEM]


@dataclass(frozen=True, eq=False)
class Period:
    start: int
    end: int
    # A row per user and item bought: `revenue`, `repeat`, `new_user`, `new_item`, and under each
    # model's name whether its list held the item. Ids are text.
    purchases: pl.DataFrame
    shown: Mapping[str, float]  # by model: the share of all items that known users' lists hold


def past_of(log: EventLog, moment: int) -> EventLog:
    """The log as it would have been read then.

    Slicing it would not do: the order of its behaviours and items depends on later events.
    """
    events = cut_at(log, moment).visible.to_frame()
    past = replace(read_events(events, log.target), simulated=log.simulated)
    if (catalogue := log.catalogue) is None:
        return past
    ids = catalogue.ids.take(np.flatnonzero(catalogue.described)).sort()
    return with_catalogue(past, catalogue.aligned(Vocabulary(ids)))


def lists_of(model: Recommender[Any], users: Any, k: int) -> pl.DataFrame:
    """Today's stock says nothing about those days."""
    lists = model.recommend(users, k, include_out_of_stock=True)
    return lists.with_columns(pl.col(_PAIR).cast(pl.String))


def score_period(
    log: EventLog, start: int, end: int, models: Mapping[str, Recommender[Any]], k: int
) -> Period:
    """The models have learned from `past_of(log, start)`."""
    past = next(iter(models.values())).events
    purchases = _purchases(log, cut_at(log, start, until=end).holds)
    earlier = past.net.select(past.net.is_target).to_frame().select(pl.col(_PAIR).cast(pl.String))
    purchases = purchases.with_columns(
        repeat=_among(purchases, earlier.unique()),
        new_user=~pl.col(USER).is_in(past.users.text),
        new_item=~pl.col(ITEM).is_in(past.items.select(np.flatnonzero(past.item_events)).text),
    )
    strangers, shown = purchases.filter("new_user")[USER].unique().to_list(), {}
    for name, model in models.items():
        known = lists_of(model, None, k)
        listed = pl.concat([known, lists_of(model, strangers, k)])
        purchases = purchases.with_columns(_among(purchases, listed).alias(name))
        shown[name] = known[ITEM].n_unique() / len(past.items)
    return Period(start, end, purchases, shown)


def _among(pairs: pl.DataFrame, others: pl.DataFrame) -> pl.Series:
    marked = others.select(*_PAIR, found=True)
    return pairs.join(marked, _PAIR, "left", maintain_order="left")["found"].is_not_null()


def _purchases(log: EventLog, bought: Any) -> pl.DataFrame:
    """Revenue is the price on the order's line, or else the catalogue's, times the quantity."""
    lines, item = log.lines or NO_LINES, log.history.item[bought]
    price, quantity = (lines.get(name, len(log))[bought] for name in ("price", "quantity"))
    column = log.catalogue and log.catalogue.role("price")
    if column and column.numbers is not None:
        price = np.where(np.isnan(price), column.numbers[item], price)
    table = {
        USER: log.users.take(log.history.row[bought]).cast(pl.String),
        ITEM: log.items.take(item).cast(pl.String),
        "revenue": pl.Series(price * np.nan_to_num(quantity, nan=1), dtype=pl.Float64),
    }
    revenue = pl.col("revenue").fill_nan(None)
    summed = pl.when(revenue.count() > 0).then(revenue.sum())
    return pl.DataFrame(table).group_by(_PAIR, maintain_order=True).agg(summed)
