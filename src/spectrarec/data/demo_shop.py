"""A simulated shop that behaves like a real one, with a catalogue. The demo runs on it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from spectrarec.data.events import EventLog
from spectrarec.data.products.reader import with_items
from spectrarec.data.reading.reader import read_events
from spectrarec.errors import InputError


class _Shelf(NamedTuple):
    category: str
    noun: str
    kinds: str
    price: float
    lasts: float  # days until it is bought again; 0 for what is bought once
    goes_with: str = ""


_SHELVES = (
    _Shelf("Tea", "tea", "Sencha,Assam,Earl Grey,Jasmine,Chai,Rooibos,Oolong", 6, 20, "teapot"),
    _Shelf("Tea", "teapot", "Cast iron,Glass,Stoneware,Porcelain", 28, 0, "tea"),
    _Shelf(
        "Coffee", "coffee", "Kenyan,Colombian,Espresso,Decaf,Sumatran,Breakfast", 9, 14, "filters"
    ),
    _Shelf("Coffee", "filters", "Cone,Basket,Unbleached", 4, 40, "coffee"),
    _Shelf("Coffee", "grinder", "Hand,Burr,Travel", 42, 0, "coffee"),
    _Shelf("Pantry", "pasta", "Fusilli,Spelt,Penne,Egg,Wholemeal", 3, 12, "sauce"),
    _Shelf("Pantry", "sauce", "Tomato,Pesto,Arrabbiata,Mushroom", 4, 12, "pasta"),
    _Shelf("Pantry", "chocolate", "Dark,Milk,Sea salt,Hazelnut,Orange", 3.5, 10),
    _Shelf("Bath", "soap", "Lavender,Olive,Oat,Cedar,Lemon", 5, 25, "towel"),
    _Shelf("Bath", "towel", "Linen,Waffle,Striped,Bamboo", 18, 0, "soap"),
    _Shelf("Pets", "cat food", "Salmon,Chicken,Senior,Kitten", 12, 15, "cat toy"),
    _Shelf("Pets", "cat toy", "Feather,Felt mouse,Tunnel", 7, 0),
    _Shelf("Garden", "seeds", "Basil,Sunflower,Tomato,Chilli,Poppy,Radish", 2.5, 0, "planter"),
    _Shelf("Garden", "planter", "Terracotta,Zinc,Hanging,Window", 15, 0, "seeds"),
    _Shelf("Desk", "notebook", "Dotted,Ruled,Pocket,Sketch", 8, 45, "pen"),
    _Shelf("Desk", "pen", "Fountain,Gel,Brush,Brass", 11, 0, "notebook"),
)
_BRANDS = {"Larkfield": 1.0, "Nordvik": 1.3, "Plain & Co": 0.7, "Old Quay": 1.6}  # price levels
_OPENING_TIME, _DAY = 1_767_225_600, 86_400  # 2026-01-01
_LAUNCHED_LATER, _SOLD_OUT, _RETURNED, _BOUGHT_UNSEEN = 0.2, 0.05, 0.08, 0.35


def demo_shop(users: int = 700, days: int = 150, *, seed: int = 0) -> EventLog:
    """Simulate a shop with a catalogue, orders, rebuying, launches and returns.

    Each user has favourite shelves, a brand and a pace. They browse, buy some things unseen, come
    back for what has run out, and add what goes with their basket.

    Args:
        users: How many users there are. Some arrive late.
        days: How long the shop is open.
        seed: The same seed gives the same shop.
    """
    if min(users, days) < 10:
        raise InputError("The simulated shop needs at least 10 users and 10 days.")
    shop = _Shop(np.random.default_rng(seed), days)
    rows = [(f"user-{n}", *row) for n in range(1, users + 1) for row in shop.events_of(n)]
    names = ["user_id", "item_id", "behavior", "timestamp", "order_id", "quantity", "price"]
    events = pl.DataFrame(rows, names, orient="row", infer_schema_length=None)
    log = read_events(events.filter(pl.col("timestamp") < _OPENING_TIME + days * _DAY), "buy")
    return replace(with_items(log, shop.catalogue()), simulated=True)


class _Shop:
    def __init__(self, rng: np.random.Generator, days: int) -> None:
        self.rng, self.days = rng, days
        self.products = [
            (number, kind, brand)
            for number, shelf in enumerate(_SHELVES)
            for kind, brand in product(shelf.kinds.split(","), _BRANDS)
        ]
        count = len(self.products)
        self.shelf, _, self.brand = map(np.array, zip(*self.products, strict=True))
        self.ids = [f"{_SHELVES[s].noun.split()[-1]}-{n}" for n, s in enumerate(self.shelf, 1)]
        usual = np.array([_SHELVES[s].price * _BRANDS[brand] for s, _, brand in self.products])
        self.price = np.round(usual * rng.lognormal(0, 0.15, count), 1) + 0.05
        self.appeal = rng.lognormal(0, 0.8, count)
        # The last few are in the catalogue, and nobody has seen them yet.
        self.launch = np.where(
            rng.random(count) < _LAUNCHED_LATER, rng.uniform(0, 1.1 * days, count), -99
        )

    def catalogue(self) -> pl.DataFrame:
        count = len(self.ids)
        return pl.DataFrame(
            {
                "item_id": self.ids,
                "title": [f"{brand} {kind} {_SHELVES[s].noun}" for s, kind, brand in self.products],
                "category": [_SHELVES[s].category for s in self.shelf],
                "brand": self.brand,
                "price": self.price.round(2),
                "stock": self.rng.integers(1, 60, count) * (self.rng.random(count) > _SOLD_OUT),
            }
        )

    def events_of(self, user: int) -> Iterator[tuple[Any, ...]]:
        rng = self.rng
        liking = rng.dirichlet(np.full(len(_SHELVES), 0.25))
        taste = self.appeal * rng.lognormal(0, 0.7, len(self.ids))
        taste *= 1 + 4 * (self.brand == rng.choice([*_BRANDS]))
        due: dict[int, float] = {}  # the day on which each thing that they rebuy runs out
        pause, day = rng.lognormal(2.6, 0.6), max(rng.uniform(-0.8, 0.9), 0) * self.days
        while (day := day + 0.1 + rng.exponential(pause)) < self.days:
            age = day - self.launch
            draw = taste * (age > 0) * (1 + 2 * np.exp(-np.abs(age) / 20))
            time, basket = _OPENING_TIME + int(day * _DAY), []
            for item in self._pick(draw * (liking[self.shelf] + 0.01), rng.geometric(0.35)):
                yield self.ids[item], "view", (time := time + 50), None, None, None
                if rng.random() < 0.3:
                    yield self.ids[item], "cart", (time := time + 20), None, None, None
                    basket += [item] * (rng.random() < 0.6)
            if rng.random() < _BOUGHT_UNSEEN:
                basket += self._pick(draw * liking[self.shelf], 1)
            basket += [item for item, when in due.items() if when < day and rng.random() < 0.55]
            for item in basket[:2]:
                partner = [s.noun == _SHELVES[self.shelf[item]].goes_with for s in _SHELVES]
                if any(partner) and rng.random() < 0.25:
                    same_brand = 1 + 4 * (self.brand == self.brand[item])
                    basket += self._pick(draw * same_brand * np.take(partner, self.shelf), 1)
            yield from self._checkout(
                [*dict.fromkeys(basket)], f"{user}-{int(day * 10)}", time + 90, due
            )

    def _checkout(
        self, basket: list[int], order: str, time: int, due: dict[int, float]
    ) -> Iterator[tuple[Any, ...]]:
        rng = self.rng
        for item in basket:
            lasts, name, price = _SHELVES[self.shelf[item]].lasts, self.ids[item], self.price[item]
            quantity = int(rng.geometric(0.7)) if lasts else 1
            yield name, "buy", time, order, quantity, price
            if lasts and rng.random() < (0.85 if item in due else 0.5):
                due[item] = (time - _OPENING_TIME) / _DAY + quantity * lasts * rng.lognormal(0, 0.3)
            else:
                due.pop(item, None)
            if not lasts and rng.random() < _RETURNED:
                yield name, "refund", time + int(rng.uniform(3, 12) * _DAY), order, 1, price

    def _pick(self, weights: Any, count: int) -> list[int]:
        """Distinct items, each with a chance in proportion to its weight."""
        keys = self.rng.exponential(size=len(weights)) / (weights + 1e-300)
        return [int(item) for item in np.argsort(keys)[:count] if weights[item] > 0]
