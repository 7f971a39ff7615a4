"""The one request type. Python, the command, HTTP and evaluation all build it with `Request.of`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import accumulate
from typing import Any, Final, Self

import numpy as np

from spectrarec.arrays import Ints, Mask
from spectrarec.data.events import EventLog
from spectrarec.data.histories import EARLIEST, Histories
from spectrarec.data.reading.times import parse_moment
from spectrarec.errors import InputError, RequestError
from spectrarec.pipeline.caps import Caps, caps_for
from spectrarec.pipeline.constraints import NO_FILTER
from spectrarec.pipeline.filters import allowed_items
from spectrarec.pipeline.lists import ItemLists

LAST_EVENT: Final = "last-event"


@dataclass(eq=False, slots=True)
class Request:
    """A row per list. Each has its own filters and moment, so rows of one `kind` can share one."""

    users: Ints  # [rows]: positions in the model's log, or -1 for a guest
    events: Histories | None  # fresh events, a row per list; behaviours are `feedback.names`
    at: Ints  # [rows]: the moment of asking
    k: Ints  # [rows]
    exclude: Mask  # [rows, feedback.names]: leave out the items on which the user did this
    filter: Ints  # [rows]: a row of `allowed`, or NO_FILTER
    allowed: Mask  # [filters, items]
    explain: Mask  # [rows]
    caps: Caps | None = None
    cart: ItemLists | None = None  # for `together`
    given: ItemLists | None = None  # for `rerank`; each row's filter allows no others

    @classmethod
    def of(
        cls,
        log: EventLog,
        users: Ints,
        k: int = 10,
        *,
        events: Histories | None = None,
        allow: Any = None,
        deny: Any = None,
        where: Any = None,
        max_per: Any = None,
        include_out_of_stock: bool = False,
        exclude_seen: Any = None,
        at: str | float | date | None = None,
        explain: bool = False,
        cart: ItemLists | None = None,
    ) -> Self:
        """The same question for each of `users`. `Recommender.recommend` describes the options."""
        rows, users = len(users), users.astype(np.int64, copy=False)
        ids = (None if each is None else as_list(each) for each in (allow, deny))
        allowed = allowed_items(log, *ids, where=as_texts(where), any_stock=include_out_of_stock)
        return cls(
            users,
            events,
            _moments(log, users, events, at),
            np.full(rows, checked_k(log, k)),
            _excluded_behaviors(log, exclude_seen)[None].repeat(rows, 0),
            np.full(rows, 0 if len(allowed) else NO_FILTER),
            allowed,
            np.full(rows, bool(explain)),
            None if max_per is None else caps_for(log, max_per),
            cart,
        )

    @property
    def kind(self) -> tuple[int, bool, bool]:
        return id(self.caps), self.cart is None, self.given is None

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        """The rows of all parts, which are of one `kind`, one part after another."""
        if len(parts) == 1:
            return parts[0]
        names = ("users", "at", "k", "exclude", "filter", "explain")
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in names
        }
        # Most requests share one filter, that of the stock.
        filters = {id(part.allowed): part.allowed for part in parts}
        starts = dict(zip(filters, accumulate(map(len, filters.values()), initial=0), strict=False))
        earlier = np.repeat([starts[id(part.allowed)] for part in parts], [*map(len, parts)])
        columns["filter"] += earlier * (columns["filter"] != NO_FILTER)
        columns["allowed"] = np.concatenate([*filters.values()])
        for name in ("cart", "given"):
            if getattr(parts[0], name) is not None:
                columns[name] = ItemLists.stack([getattr(part, name) for part in parts])
        events = None
        if any(part.events for part in parts):
            events = Histories.stack([part.events or Histories.empty(len(part)) for part in parts])
        return cls(events=events, caps=parts[0].caps, **columns)

    def __len__(self) -> int:
        return len(self.users)

    def split(self, size: int) -> list[Self]:
        """Consecutive blocks of at most `size` rows."""
        if 0 < len(self) <= size:
            return [self]
        starts = range(0, len(self), size)
        return [self._take(np.arange(start, min(start + size, len(self)))) for start in starts]

    def _take(self, rows: Ints) -> Self:
        return type(self)(
            self.users[rows],
            self.events and self.events.take(rows),
            self.at[rows],
            self.k[rows],
            self.exclude[rows],
            self.filter[rows],
            self.allowed,
            self.explain[rows],
            self.caps,
            self.cart and self.cart.take(rows),
            self.given and self.given.take(rows),
        )


def as_list(values: Any) -> list[Any]:
    """One id or name, or any collection of them."""
    if isinstance(values, list):
        return values
    if hasattr(values, "columns"):
        raise InputError("Ids are given as a list or as one column, not as a whole table.")
    if isinstance(values, os.PathLike) or (
        isinstance(values, str) and values.endswith((".csv", ".parquet"))
    ):
        raise InputError(
            f"Ids are given as a list, not as the file {values}. Read its column first."
        )
    if getattr(values, "ndim", None) == 0:
        return [values]
    if hasattr(values, "to_pylist"):  # Arrow, whose scalars are not Python's
        return list(values.to_pylist())
    return (
        [values]
        if isinstance(values, str | bytes) or not isinstance(values, Iterable)
        else [*values]
    )


def as_texts(values: Any) -> list[Any]:
    """None, one condition or column name, or any collection of them."""
    if values is None or isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        return [] if values is None else [values]
    return [*values]


def checked_k(log: EventLog, k: int) -> int:
    """No list is longer than the catalogue."""
    return min(checked_count(k), len(log.items))


def checked_count(k: int) -> int:
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
        raise RequestError(f"k must be a whole number, at least 1, not {k!r}.", "k")
    return int(k)


def _excluded_behaviors(log: EventLog, exclude_seen: Any) -> Mask:
    try:
        return log.excluded(None if exclude_seen is None else as_list(exclude_seen))
    except InputError as error:
        raise RequestError(str(error), "exclude_seen") from None


def _moments(log: EventLog, users: Ints, events: Histories | None, at: Any) -> Ints:
    """The time given; or else the newest event of the user, or of the whole log."""
    if at is not None and at != LAST_EVENT:
        try:
            moment = parse_moment(at)
        except InputError as error:
            raise RequestError(str(error), "at") from None
        return np.full(len(users), moment if log.timed else 0)
    moments = (
        np.full(len(users), log.newest) if at is None else log.history.last_times(users, EARLIEST)
    )
    if events is not None:
        moments = np.maximum(moments, events.last_times(np.arange(len(users)), EARLIEST))
    return moments if at is None else np.where(moments == EARLIEST, log.newest, moments)
