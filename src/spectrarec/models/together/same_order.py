"""Items that are in the same orders as those of the cart."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from spectrarec.arrays import Floats, Ints, log1p_in_place
from spectrarec.data.counts import sampled_times
from spectrarec.data.events import EventLog
from spectrarec.data.shards import summed
from spectrarec.jit import compiled
from spectrarec.models.contract import Change, Model, State
from spectrarec.models.similarity.nearest import Similarities, nearest_neighbors, product
from spectrarec.models.together.baskets import baskets_of, checkout_pause, has_orders
from spectrarec.options import Options
from spectrarec.pipeline.constraints import Constraints
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.lists import (
    ItemLists,
    ScoredLists,
    column_sums,
    mark,
    row_of,
    transposed,
    unmark,
)
from spectrarec.pipeline.reasons import is_purchase
from spectrarec.pipeline.selection import Scores

_NEIGHBORS = 100
_LARGEST_BASKET = 500  # counting pairs is quadratic
_SIZE_POWER = 0.5  # a basket of n items counts 1 / n to this power
_POPULARITY_POWER = 0.3  # neighbours are kept by shared baskets / their own to this power
# An order counts half once this share of all orders has followed it.
_HALF_LIVES = {"long": 0.5, "short": 0.06}
_LEAST_WEIGHT = 0.01
_FEATURES = ("chance", "top_chance", "cosine", "top_cosine", "links", "shared", "orders", "cart")
_LEAST_LIFT = 2


class SameOrder(Model[Options]):
    """Scores a request's cart, and pays no heed to its user."""

    name = "same-order"

    def index(self, log: EventLog) -> None:
        pause = checkout_pause(log) if has_orders(log) else None
        times, _ = sampled_times(log, partial(_basket_times, pause))
        state: dict[str, Any] = {"are_orders": np.array([pause is not None])}
        for name, half_life in _HALF_LIVES.items():
            weighting = pause, times, half_life if pause is not None else np.inf
            sums, pairs = summed(log, _item_sums, *weighting)
            counts, total = sums.astype(np.float32) + 1, sums.sum()
            table = nearest_neighbors(log, _NEIGHBORS, _shared_baskets, counts, *weighting)
            arrays = {**table._asdict(), "counts": counts, "total": total[None]}
            state |= {f"{name}.{part}": array for part, array in arrays.items()}
            # Times two items' counts, this is what they would share by chance.
            state.setdefault("chance", (pairs / (total + 1) ** 2)[None])
            if pause is None or not log.timed:
                break
        self.restore(log, state)

    def carry_over(self, change: Change) -> None:
        if change.recount:
            before = self._state
            self.index(change.log)
            if self.tables.keys() == {name for name in _HALF_LIVES if f"{name}.item" in before}:
                return
            self.restore(change.log, before)  # a ranker reads the tables that it was trained on
        state, items = {**self._state}, len(change.log.items)
        for name, (table, counts) in self.tables.items():
            state[f"{name}.offsets"] = table.padded(items).offsets
            state[f"{name}.counts"] = np.pad(counts, (0, items - len(counts)), constant_values=1)
        self.restore(change.log, state)

    def state(self) -> State:
        return self._state

    def restore(self, log: EventLog, state: State) -> None:
        self._log, self._state, self.are_orders = log, state, bool(state["are_orders"][0])
        self.tables = {
            name: (
                ScoredLists(*(state[f"{name}.{part}"] for part in ScoredLists._fields)),
                state[f"{name}.counts"],
            )
            for name in _HALF_LIVES
            if f"{name}.counts" in state
        }

    def score(self, context: Context) -> Scores:
        return self._summed(context)

    def candidates(self, context: Context, constraints: Constraints) -> Scores:
        return self._summed(context)

    @property
    def feature_names(self) -> Sequence[str]:
        pairs = (f"{name}.{feature}" for name in self.tables for feature in _FEATURES)
        return ("in_cart", "cart_size", *pairs)

    def features(self, context: Context, candidates: ItemLists, out: Floats) -> None:
        assert context.cart is not None
        for n, (name, (table, counts)) in enumerate(self.tables.items()):
            scale, start = 1e5 / (self._state[f"{name}.total"][0] + 1), 2 + n * len(_FEATURES)
            rows = out[start : start + len(_FEATURES)]
            _features(context.cart, table, counts, scale, candidates, context.marks, out[:2], rows)
        log1p_in_place(out)

    def reasons(self, context: Context, lists: ItemLists) -> list[str | None]:
        assert context.cart is not None
        table, counts = self.tables["long"]
        least = _LEAST_LIFT * float(self._state["chance"][0])
        anchors = _anchors(context.cart, table, counts, least, lists, context.marks).tolist()
        phrase = "bought together with" if self.are_orders else "bought by buyers of"
        phrase = phrase if is_purchase(self.log) else "also chosen by people who chose"
        names = self.log.item_names
        return [f"{phrase} {names[own]}" if own >= 0 else None for own in anchors]

    def _summed(self, context: Context) -> ScoredLists:
        assert context.cart is not None
        table, counts = self.tables["long"]
        cart = ScoredLists(*context.cart, counts[context.cart.item] ** np.float32(-0.75))
        return product(cart, table, len(counts), _NEIGHBORS, context.marks)


def _basket_times(pause: int | None, shard: EventLog) -> Ints:
    return baskets_of(shard, pause).time


def _weighted(shard: EventLog, pause: int | None, times: Ints, half_life: float) -> ScoredLists:
    """[baskets, items]. `times` is an ascending sample of those of the shop's baskets."""
    baskets = baskets_of(shard, pause)
    sizes, row = baskets.items.lengths, baskets.items.row
    later = 1 - times.searchsorted(baskets.time, "right") / max(len(times), 1)
    recency = np.exp2(-later / half_life)
    weight = (recency * sizes**-_SIZE_POWER).astype(np.float32)
    used = (recency > _LEAST_WEIGHT) & (sizes > 1) & (sizes <= _LARGEST_BASKET)
    return ScoredLists(*baskets.items, weight[row]).select(used[row])


def _item_sums(shard: EventLog, *weighting: Any) -> tuple[Floats, float]:
    """[items]: their weighted baskets; and the weighted number of pairs in all baskets."""
    weighted = _weighted(shard, *weighting)
    pairs = weighted.score @ (weighted.lengths[weighted.row] - 1)
    return column_sums(weighted, len(shard.items)), float(pairs)


def _shared_baskets(shard: EventLog, counts: Floats, *weighting: Any) -> Similarities:
    weighted = _weighted(shard, *weighting)
    discounted = weighted._replace(score=counts[weighted.item] ** -_POPULARITY_POWER)
    return Similarities.of(transposed(weighted, len(counts)), discounted)


@compiled
def _features(
    cart: ItemLists,
    table: ScoredLists,
    counts: Floats,
    scale: float,
    candidates: ItemLists,
    marks: Ints,
    of_cart: Floats,
    out: Floats,
) -> None:
    """`counts` is [items]: their weighted baskets. The caller takes log(1 + x) of everything."""
    for row in range(len(cart.offsets) - 1):
        start, end = candidates.offsets[row], candidates.offsets[row + 1]
        own_items, usual = row_of(cart, row), 0.0
        mark(marks, candidates, row)
        for own in own_items:
            usual += counts[own] * scale / len(own_items)
            if marks[own]:
                of_cart[0, start + marks[own] - 1] = 1
            for n in range(table.offsets[own], table.offsets[own + 1]):
                item = table.item[n]
                if marks[item]:
                    c = start + marks[item] - 1
                    shared = table.score[n] * counts[item] ** np.float32(_POPULARITY_POWER)
                    chance = 300 * shared / counts[own]
                    cosine = 300 * shared / np.sqrt(counts[own] * counts[item])
                    out[0, c] += chance / len(own_items)
                    out[1, c] = max(out[1, c], chance)
                    out[2, c] += cosine
                    out[3, c] = max(out[3, c], cosine)
                    out[4, c] += 1
                    out[5, c] += shared
        unmark(marks, row_of(candidates, row))
        for c in range(start, end):
            of_cart[1, c], out[7, c] = len(own_items), usual
            out[6, c] = (counts[candidates.item[c]] - 1) * scale


@compiled
def _anchors(
    cart: ItemLists, table: ScoredLists, counts: Floats, least: float, lists: ItemLists, marks: Ints
) -> Ints:
    """[entries]: the cart's item that makes it most likely, by more than `least`; or -1."""
    anchors, best = np.full(len(lists.item), -1), np.full(len(lists.item), least)
    for row in range(len(cart.offsets) - 1):
        mark(marks, lists, row)
        for own in row_of(cart, row):
            for n in range(table.offsets[own], table.offsets[own + 1]):
                item = table.item[n]
                entry = lists.offsets[row] + marks[item] - 1
                lift = table.score[n] * counts[item] ** (_POPULARITY_POWER - 1) / counts[own]
                if marks[item] and lift > best[entry]:
                    anchors[entry], best[entry] = own, lift
        unmark(marks, row_of(lists, row))
    return anchors
