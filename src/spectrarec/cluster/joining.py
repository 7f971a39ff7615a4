"""Logs of different users, which workers have made, as one log."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from spectrarec.cluster.workers import ShardWorkers
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Histories
from spectrarec.data.ids import UNKNOWN, Vocabulary
from spectrarec.data.lines import NO_LINES, OrderLines


def joined_log(
    workers: ShardWorkers, parts: Sequence[EventLog], items: Vocabulary, behaviors: tuple[str, ...]
) -> EventLog:
    """With the settings of the first part. `items` and `behaviors` hold those of all."""
    lines = [part.lines or NO_LINES for part in parts]
    known = [own.orders for own in lines if own.orders is not None]
    orders = Vocabulary(all_ids(known).unique(maintain_order=True)) if known else None
    columns = sorted({name for own in lines for name in own.arrays})
    recode = partial(_recoded, items, behaviors, orders, columns)
    history, joined = workers.joined([*workers.map(recode, parts, on_disk=True)], orders)
    users = Vocabulary(all_ids(part.users for part in parts))
    events = replace(parts[0], history=history, lines=joined, workers=workers)
    return replace(events, users=users, items=items, behaviors=behaviors)


def all_ids(vocabularies: Iterable[Vocabulary]) -> pl.Series:
    tables = [vocabulary.ids.to_frame("id") for vocabulary in vocabularies]
    return pl.concat(tables, how="vertical_relaxed", rechunk=True)["id"]


def _recoded(
    items: Vocabulary,
    behaviors: tuple[str, ...],
    orders: Vocabulary | None,
    columns: list[str],
    part: EventLog,
) -> EventLog:
    old, lines = part.history, part.lines or NO_LINES
    position = np.array([*map(behaviors.index, part.behaviors)], np.int16)
    events = old.row, items.positions_of(part.items)[old.item], position[old.behavior], old.time
    history = Histories.collect(len(old), *events)
    arrays = {name: lines.get(name, len(part)) for name in columns}
    if orders is not None and lines.orders is not None:
        known = np.append(orders.positions_of(lines.orders), np.int32(UNKNOWN))
        arrays["order"] = known[arrays["order"]]
    moved = None
    if arrays:
        moved = OrderLines(None, arrays).select(np.argsort(history.find(*events), kind="stable"))
    nobody = Vocabulary.nameless(0)
    return replace(part, users=nobody, items=nobody, history=history, lines=moved)
