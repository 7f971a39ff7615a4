"""What an order export says beyond the events: order ids, quantities and prices."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from spectrarec.arrays import Floats, Ints, Mask
from spectrarec.data.histories import Events
from spectrarec.data.ids import UNKNOWN, Vocabulary
from spectrarec.jit import compiled


@dataclass(frozen=True, eq=False)
class OrderLines:
    orders: Vocabulary | None
    # Each [events], and only if the input had it: `order`, a position in `orders` or UNKNOWN;
    # `quantity`, which is not negative for a return either; and `price`. NaN is unknown.
    arrays: Mapping[str, NDArray[Any]]

    def get(self, name: str, events: int) -> NDArray[Any]:
        """The array, or one that says "unknown" for every event."""
        if name in self.arrays:
            return self.arrays[name]
        return (
            np.full(events, UNKNOWN, np.int32)
            if name == "order"
            else np.full(events, np.nan, np.float32)
        )

    def select(self, keep: Mask | Ints | slice) -> Self:
        return replace(self, arrays={name: array[keep] for name, array in self.arrays.items()})

    def compact(self) -> Self:
        """Without the ids of the orders that have no event."""
        return self if self.orders is None else self.of_orders(self.used_orders(len(self.orders)))

    def used_orders(self, orders: int) -> Mask:
        used = np.zeros(orders + 1, bool)  # the last stands for UNKNOWN
        used[self.arrays["order"]] = True
        return used[:-1]

    def of_orders(self, used: Mask) -> Self:
        if self.orders is None or used.all():
            return self
        position = np.append(np.cumsum(used) - 1, UNKNOWN).astype(np.int32)
        arrays = {**self.arrays, "order": position[self.arrays["order"]]}
        return type(self)(self.orders.select(np.flatnonzero(used)), arrays)

    def to_columns(self) -> dict[str, pl.Series]:
        columns = {}
        if self.orders is not None:
            order = pl.Series(self.arrays["order"])
            columns["order_id"] = self.orders.ids.gather(order.set(order < 0, None))
        names = [name for name in ("quantity", "price") if name in self.arrays]
        return columns | {name: pl.Series(self.arrays[name]).fill_nan(None) for name in names}


NO_LINES = OrderLines(None, {})


def merged_lines(events: int, parts: list[tuple[OrderLines, Ints]]) -> OrderLines:
    """From several logs' lines, each with the new position of its events. The last part wins."""
    vocabularies = [lines.orders for lines, _ in parts if lines.orders is not None]
    orders = vocabularies[0].extend(vocabularies[-1]) if vocabularies else None
    arrays: dict[str, NDArray[Any]] = {}
    for lines, positions in parts:
        for name, values in lines.arrays.items():
            if name == "order" and orders is not None and lines.orders is not None:
                values = np.append(orders.find(lines.orders.text), UNKNOWN)[values]
            arrays.setdefault(name, NO_LINES.get(name, events))[positions] = values
    return OrderLines(orders, arrays)


@compiled
def returned_purchases(events: Events, is_refund: Mask, order: Ints, quantity: Floats) -> Mask:
    """Marks the purchases that were returned in full. `is_refund` is [behaviours].

    A return matches the user's purchases of its item up to its own time: that of the same order
    first, and then the latest. Without a quantity on both sides, it undoes one whole purchase.
    """
    target, left = len(is_refund) - 1, quantity.copy()
    undone = np.zeros(len(events.item), np.bool_)
    for user in range(len(events.offsets) - 1):
        start, end = events.offsets[user], events.offsets[user + 1]
        for refund in range(start, end):
            owed = quantity[refund] if is_refund[events.behavior[refund]] else np.float32(0)
            for same_order in (True, False):
                e = end - 1 if owed != 0 and (order[refund] >= 0 or not same_order) else start - 1
                while e >= start and owed != 0:
                    if (
                        events.item[e] == events.item[refund]
                        and events.behavior[e] == target
                        and events.time[e] <= events.time[refund]
                        and not undone[e]
                        and (order[e] == order[refund] or not same_order)
                    ):
                        undone[e] = not left[e] > owed
                        left[e], owed = (
                            left[e] - owed,
                            owed - left[e] if owed > left[e] else np.float32(0),
                        )
                    e -= 1
    return undone
