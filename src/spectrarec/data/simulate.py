"""A simulated shop, for the tests and the benchmarks at scale."""

from dataclasses import replace

import numpy as np
import polars as pl

from spectrarec.arrays import Ints, positions_in_row, rows_of
from spectrarec.data.events import BEHAVIOR, ITEM, TIME, USER, EventLog
from spectrarec.data.reading.reader import read_events
from spectrarec.errors import InputError

_DEPARTMENTS = ("tea", "books", "garden", "toys", "tools", "shoes", "music", "camping")
_OPENING_TIME = 1_767_225_600  # 2026-01-01
_DAY = 86_400
_SHELF_SIZE = 50
_TASTES = 3


def simulate_shop(
    users: int = 1000,
    items: int = 400,
    events_per_user: float = 40,
    *,
    noise: float = 0.2,
    conversion: float = 0.5,
    days: int = 60,
    seed: int = 0,
) -> EventLog:
    """Simulate views, carts and purchases.

    Items stand on shelves, and each user has three favourite shelves. In a session a user walks
    along one shelf; some views lead to a cart, and some carts to a purchase, minutes or days later.

    Args:
        users: How many users there are.
        items: How many items there are. One that nobody touches is not in the log.
        events_per_user: The mean number of events of a user.
        noise: The share of views that are of random items, and lead nowhere.
        conversion: The share of carts that lead to a purchase.
        days: How long the shop is open.
        seed: The same seed gives the same log.
    """
    if min(users, items, days) < 1 or not (0 <= noise < 1 and 0 < conversion <= 1):
        raise InputError(
            "A simulated shop needs at least one user, item and day, "
            "noise from 0 to below 1, and conversion above 0 and up to 1."
        )
    rng = np.random.default_rng(seed)
    appeal = rng.beta(1.5, 5, items)
    views_per_user = events_per_user / (1 + (1 - noise) * appeal.mean() * (1 + conversion))
    user, item, time = _browse(rng, users, items, views_per_user, days)
    stray = rng.random(len(item)) < noise
    item[stray] = rng.integers(items, size=stray.sum())
    carted = np.flatnonzero(~stray & (rng.random(len(item)) < appeal[item]))
    bought = carted[rng.random(len(carted)) < conversion]
    hesitation = 600 + rng.lognormal(8, 2, len(bought)).astype(np.int64)
    views = np.concatenate([np.arange(len(item)), carted, bought])
    frame = pl.DataFrame(
        {
            USER: _numbered("user", np.arange(users)).gather(user[views]),
            ITEM: _item_names(items).gather(item[views]),
            BEHAVIOR: pl.Series(["view", "cart", "buy"]).gather(
                rows_of(np.array([len(item), len(carted), len(bought)]))
            ),
            TIME: np.concatenate([time, time[carted] + 20, time[bought] + hesitation]),
        }
    ).filter(pl.col(TIME) < _OPENING_TIME + (days + 1) * _DAY)
    return replace(read_events(frame, target="buy"), simulated=True)


def _browse(
    rng: np.random.Generator, users: int, items: int, views_per_user: float, days: int
) -> tuple[Ints, Ints, Ints]:
    """The user, item and time of every view."""
    session_views = float(np.clip(views_per_user, 1, 5))
    extra_sessions = max(views_per_user / session_views - 1, 0)
    visitor = rows_of(1 + rng.poisson(extra_sessions * rng.gamma(2, 0.5, users)))
    shelves = -(-items // _SHELF_SIZE)
    tastes = (shelves * rng.random((users, _TASTES)) ** 1.5).astype(np.int64)
    shelf = tastes[visitor, np.minimum(rng.geometric(0.6, len(visitor)), _TASTES) - 1]
    first_slot = (_SHELF_SIZE * rng.random(len(visitor)) ** 2).astype(np.int64)
    arrival = _OPENING_TIME + rng.integers(days * _DAY, size=len(visitor))

    session = rows_of(rng.geometric(1 / session_views, len(visitor)))
    step = positions_in_row(session)
    walked = np.cumsum(rng.integers(1, 4, len(session)))
    walked -= walked[np.arange(len(session)) - step]
    item = (shelf[session] * _SHELF_SIZE + (first_slot[session] + walked) % _SHELF_SIZE) % items
    return visitor[session], item, arrival[session] + 60 * step


def _item_names(items: int) -> pl.Series:
    number = np.arange(items)
    return _numbered(
        pl.Series(_DEPARTMENTS).gather(number // _SHELF_SIZE % len(_DEPARTMENTS)), number
    )


def _numbered(prefix: str | pl.Series, number: Ints) -> pl.Series:
    return prefix + ("-" + pl.Series(number + 1).cast(pl.String))
