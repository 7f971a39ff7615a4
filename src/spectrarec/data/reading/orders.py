"""Order exports: which lines are purchases, which are returns, and which are fees."""

import re
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from spectrarec.arrays import Ints, Mask
from spectrarec.data.behaviors import REFUND, clean_name
from spectrarec.data.histories import Histories
from spectrarec.data.ids import Vocabulary
from spectrarec.data.lines import NO_LINES, OrderLines
from spectrarec.data.reading.coding import MISSING, Coded
from spectrarec.data.reading.options import ReadOptions
from spectrarec.errors import DataWarning, InputError
from spectrarec.text import quoted

CANCELLED = "cancelled, voided or failed"
_OUTCOMES = {
    "bought": r"partial|\bpaid|complet|process|ship|deliver|fulfil|dispatch|authori[sz]|approv|"
    r"invoic|confirm|pending|on.?hold|await|success|succeed|captur|settled|placed|created|closed|"
    r"^(new|open|ok|done|sale)$",
    "cancelled": r"cancel|void|fail|declin|expire|reject|fraud|abandon|draft|trash|unavailable|"
    r"unsuccess|incomplete|not.paid|storn|annul",
    "returned": r"refund|return|chargeback",
}
_FEES = (
    r"(?i)^(post|(\w+ )?(postage|shipping|delivery|carriage|freight)( (cost|charge|protection)s?)?|"
    r"discount|manual|samples|tip|(.* )?(fees?|charges|commission)|adjust.*)$"
)


def outcome_of(status: str) -> str | None:
    """What an order's status says became of it, if that is plain."""
    status = clean_name(status).replace("_", " ")
    order = ["bought"] if "partial" in status else ["cancelled", "returned", "bought"]
    return next((outcome for outcome in order if re.search(_OUTCOMES[outcome], status)), None)


def first_lines(order: Coded, values: Ints, filled: Mask) -> Ints:
    """[rows]: the row itself if it is filled, or else a filled row of its order.

    An order whose rows disagree gives nothing: its id may be a placeholder for "no order".
    """
    rows, known = (
        np.arange(len(order)),
        ~order.missing & ~order.by_value(order.values.is_in(["0", "-1"]).to_numpy(), False),
    )
    first, given = np.full(len(order.values) + 1, MISSING), np.flatnonzero(filled & known)
    first[order.codes[given]] = given
    first[order.codes[given[values[given] != values[first[order.codes[given]]]]]] = MISSING
    return np.where(filled | (first[order.codes] == MISSING), rows, first[order.codes])


def classify_lines(
    columns: dict[str, Coded], purchases: Mask, options: ReadOptions
) -> tuple[Coded, dict[str, Mask]]:
    """The behaviours, with returns as refunds; and by reason, the lines that are no event."""
    cancelled, returned = (
        ~columns[role].missing if role in columns else np.zeros_like(purchases)
        for role in ("cancelled", "returned")
    )
    for role in {"status", "payment"} & set(columns):
        status = columns[role].without(~purchases)
        outcomes = _outcomes(status, options)
        cancelled |= status.by_value([each == "cancelled" for each in outcomes], False)
        returned |= status.by_value([each == "returned" for each in outcomes], False)
    behavior, negative, zero = (
        columns["behavior"],
        np.zeros_like(purchases),
        np.zeros_like(purchases),
    )
    if "quantity" in columns:
        quantity = columns["quantity"].without(~purchases).numbers("quantity")
        negative, zero = quantity < 0, (quantity == 0) & ~returned
    if (refunds := purchases & (returned | negative)).any():
        behavior = behavior.without(refunds).or_else(
            Coded.constant(REFUND, len(behavior)).without(~refunds)
        )
    if (whole := purchases & returned & ~negative).any():
        # Such a line is a purchase and its return in one, so it must undo no other purchase.
        known = columns.get("quantity", Coded.constant(None, len(behavior)))
        columns["quantity"] = known.without(whole).or_else(
            Coded.constant("0", len(behavior)).without(~whole)
        )
    return behavior, {
        CANCELLED: purchases & cancelled,
        "zero quantity": purchases & zero,
    }


def _outcomes(status: Coded, options: ReadOptions) -> list[str | None]:
    outcomes = [
        "cancelled" if clean_name(s) in options.cancelled else outcome_of(s) for s in status.values
    ]
    used = [
        (s, each) for s, each, n in zip(status.values, outcomes, status.counts, strict=True) if n
    ]
    if (unknown := [s for s, each in used if each is None]) and not options.cancelled:
        advice = "Name those that are not purchases with --cancelled, or give --status-column none."
        if len(unknown) == len(used) > 1:
            raise InputError(f"The order statuses {quoted(unknown)} are not understood. {advice}")
        message = f"Orders with the status {quoted(unknown)} count as purchases. {advice}"
        warnings.warn(message, DataWarning, stacklevel=2)
    return outcomes


def order_lines(history: Histories, events: Ints, columns: dict[str, Coded]) -> OrderLines:
    """`events` is each row's event. Different lines of one event add up; identical ones do not."""
    numbers = [role for role in ("quantity", "price") if role in columns]
    given: dict[str, Any] = {role: columns[role].numbers(role) for role in numbers}
    given |= {"order": columns["order"].codes} if "order" in columns else {}
    lines = pl.DataFrame({"event": events, **given})
    arrays = {role: NO_LINES.get(role, len(history.item)) for role in given}
    merged = np.bincount(events, minlength=len(history.item))[events] > 1
    choose = {
        "quantity": pl.col("quantity").abs().sum(),
        "price": pl.col("price").max(),
        "order": pl.col("order").max(),
    }
    several = lines.filter(merged).unique().group_by("event").agg(choose[role] for role in given)
    for part in (lines.filter(~merged), several):
        for role in given:
            values = part[role].to_numpy()
            arrays[role][part["event"].to_numpy()] = (
                np.abs(values) if role == "quantity" else values
            )
    ids = columns["order"].values.cast(columns["order"].dtype) if "order" in columns else None
    return OrderLines(None if ids is None else Vocabulary(ids), arrays)


def fee_lines(item: Coded, title: Coded | None) -> dict[str, int]:
    """The items that are named like postage, a discount or a fee, with their numbers of rows."""
    is_fee = item.by_value(item.values.str.contains(_FEES).to_numpy(), False)
    if title is not None:
        is_fee |= title.by_value(title.values.str.contains(_FEES).to_numpy(), False)
    counts = replace(item, codes=item.codes[is_fee]).counts
    return {
        item.values[int(n)]: int(counts[n])
        for n in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    }
