"""Which items a request may list: by stock, by id, and by conditions on the catalogue."""

import operator
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from spectrarec.arrays import Mask
from spectrarec.data.column import Column
from spectrarec.data.events import EventLog
from spectrarec.errors import InputError, RequestError

_CONDITION = re.compile(r"\s*([^<>=]*?[^<>=!\s])\s*(<=|>=|!=|==?|<|>)\s*(?![<>=\s])(.*?)\s*", re.S)
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
}


class Condition(NamedTuple):
    column: Column
    sign: str
    value: str


def allowed_items(
    log: EventLog,
    allow: list[Any] | None = None,
    deny: list[Any] | None = None,
    *,
    where: list[Any],
    any_stock: bool,
) -> Mask:
    """[1, items], or [0, items] if nothing is filtered."""
    stock = np.empty((0, len(log.items)), bool)
    if log.catalogue is not None and not any_stock:
        stock = log.catalogue.listable
    if allow is None and deny is None and not where:
        return stock
    allowed = np.full(len(log.items) + 1, allow is None)  # unknown ids land in the last slot
    for ids, state in ((allow, True), (deny, False)):
        if ids is not None:
            allowed[log.items.find(ids)] = state
    for mask in (*stock, *_masks(_parsed(log, where))):
        allowed[:-1] &= mask
    return allowed[None, :-1]


def column_of(log: EventLog, name: str, field: str) -> Column:
    """`field` is the argument of the request that names the column."""
    if log.catalogue is None:
        raise RequestError(
            f"There is no column {name!r}, because the model has no catalogue. "
            "Train it with --items FILE.",
            field,
        )
    try:
        return log.catalogue.column(name)
    except InputError as error:
        raise RequestError(str(error), field) from None


def passes_without_cells(log: EventLog, where: list[Any]) -> bool:
    """Whether an item of which nothing is known meets the conditions."""
    conditions = _parsed(log, where)
    may_be_empty = {c.column for c in conditions if c.sign == "=" and not c.value}
    return all(
        c.column in may_be_empty if c.sign == "=" else c.sign == "!=" and bool(c.value)
        for c in conditions
    )


def _parsed(log: EventLog, where: list[Any]) -> list[Condition]:
    conditions = []
    for text in where:
        if not (isinstance(text, str) and (found := _CONDITION.fullmatch(text))):
            raise RequestError(
                f"{text!r} is not a condition like category=tea or price<=20. "
                "The operators are =, !=, <, <=, > and >=.",
                "where",
            )
        name, sign, value = found.groups()
        if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
            value = value[1:-1]
        conditions.append(Condition(column_of(log, name, "where"), sign.replace("==", "="), value))
    return conditions


def _masks(conditions: list[Condition]) -> Iterable[Mask]:
    """All of them must hold. Several `=` on one column give one."""
    any_of: dict[Column, Mask] = {}
    for column, sign, value in conditions:
        if sign == "=":
            equal = _equal(column, value)
            any_of[column] = any_of[column] | equal if column in any_of else equal
        else:
            yield ~_equal(column, value) if sign == "!=" else _compared(column, sign, value)
    yield from any_of.values()


def _equal(column: Column, value: str) -> Mask:
    if not value:
        return column.values.is_null().to_numpy()
    if column.values.dtype.is_numeric() or column.values.dtype.is_temporal():
        return _compared(column, "=", value)
    mask = np.zeros(len(column.values), bool)
    mask[column.members(value)] = True
    return mask


def _compared(column: Column, sign: str, value: str) -> Mask:
    """An empty cell is neither more nor less than anything."""
    name, is_date = column.values.name, column.numbers is None
    if is_date and column.dates is None:
        raise RequestError(
            f"{name}{sign}{value} cannot be tested, because {name!r} holds other text than "
            "numbers or dates. Use = or !=, with one condition for each value.",
            "where",
        )
    bound: Any
    try:
        bound = np.datetime64(value, "D") if is_date else float(value)
    except ValueError:
        bound = np.nan
    if bound != bound or (is_date and len(value) != len("2026-12-31")):
        like = "a date like 2026-12-31" if is_date else "a number like 19.99"
        raise RequestError(f"{name!r} can be compared with {like}, not with {value!r}.", "where")
    values: Any = column.dates if is_date else column.numbers
    mask: Mask = _COMPARISONS[sign](values, bound)
    return mask
