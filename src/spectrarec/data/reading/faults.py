"""The rows that are no event, and why."""

import numpy as np
import polars as pl

from spectrarec.arrays import Mask
from spectrarec.data.behaviors import clean_name, kind_of, require_behaviors
from spectrarec.data.reading import orders
from spectrarec.data.reading.behaviors import (
    clean_names,
)
from spectrarec.data.reading.coding import Coded
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.values import FALSE
from spectrarec.errors import InputError
from spectrarec.text import quoted


def faults_of(
    columns: dict[str, Coded], time: pl.Series | None, options: ReadOptions, related: bool
) -> dict[str, Mask]:
    """By reason, the rows that are no event. The behaviours in `columns` get their final names."""
    user, item = columns["user"], columns["item"]
    named = columns["behavior"] = columns["behavior"].map(clean_names)
    faults = {
        "empty": user.missing & item.missing,
        "no user": user.missing,
        "no item": item.missing,
        "no behaviour": named.missing,
    }
    faults |= label_faults(columns)
    if {"quantity", "status", "payment", "cancelled", "returned"} & set(columns):
        target = clean_name(options.target or "buy")
        purchases = named.where(
            lambda n: (
                (kind_of(options.apply(n) or "") or (options.apply(n) == target and "buy")) == "buy"
            )
        )
        named, of_orders = orders.classify_lines(
            columns, purchases & ~item.missing & ~user.missing, options
        )
        faults |= of_orders
    if not related:
        require_behaviors([*options.rename], named.values.to_list(), "--rename")
        require_behaviors(options.drop, [*named.values, *options.rename.values()], "--drop")
    columns["behavior"] = named
    if options.rename or options.drop:
        columns["behavior"] = named.map(
            lambda names: pl.Series([*map(options.apply, names)], dtype=pl.String)
        )
        faults["behaviour dropped on request"] = columns["behavior"].missing
    if options.drop_item:
        faults["item dropped on request"] = item.by_value(
            item.values.is_in(options.drop_item).to_numpy(), False
        )
        if not related and (unknown := set(options.drop_item) - set(item.values)):
            raise InputError(
                f"--drop-item names {quoted(sorted(unknown))}, but there is no such item."
            )
    if time is not None and time.null_count():
        faults["no time"] = time.is_null().to_numpy()
    return faults


def label_faults(columns: dict[str, Coded]) -> dict[str, Mask]:
    if (label := columns.get("label")) is None:
        return {}
    return {
        "labelled 0": label.where(lambda text: text.lower() in FALSE),
        "no label": label.missing,
    }


def kept_rows(faults: dict[str, Mask]) -> tuple[Mask, dict[str, int]]:
    """Each dropped row counts under its first fault."""
    keep, dropped = np.ones(len(faults["empty"]), bool), {}
    for reason in [*faults]:
        marks = faults.pop(reason)
        dropped[reason] = int(np.count_nonzero(keep & marks))
        keep &= ~marks
    return keep, dropped
