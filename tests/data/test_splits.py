import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spectrarec as sr
from spectrarec.data.funnel import Funnel
from spectrarec.errors import InputError
from tests.support import log_of, random_log, rows_of, untimed


def coarse_log(seed):
    """Many events share a time."""
    frame = random_log(users=12, items=15, events=12, seed=seed).to_frame()
    return sr.read_events(frame.with_columns(pl.col("timestamp").dt.truncate("7s")))


seeded = settings(derandomize=True, deadline=None, max_examples=25)


@seeded
@given(st.integers(0, 1000))
def test_a_time_split_neither_leaks_nor_loses(seed):
    log = coarse_log(seed)
    split = sr.split_by_time(log, 0.2, 0.2, repeats=True)
    train, valid, test, everything = map(rows_of, (split.train, split.valid, split.test, log))
    first, second = min(row[3] for row in valid), min(row[3] for row in test)
    assert train == [row for row in everything if row[3] < first]
    assert rows_of(split.before_test) == [row for row in everything if row[3] < second]
    assert sorted(valid + test) == [
        row for row in everything if row[3] >= first and row[2] == "buy"
    ]


@seeded
@given(st.integers(0, 1000))
def test_leave_last_out_cuts_every_behaviour(seed):
    log = coarse_log(seed)
    split = sr.leave_last_out(log, exclude_seen="buy")
    for before, held, after in (
        (split.before_test, split.test, log),
        (split.train, split.valid, split.before_test),
    ):
        cut = {user: time for user, _, _, time in rows_of(held)}
        assert rows_of(before) == [
            row for row in rows_of(after) if row[3] < cut.get(row[0], np.inf)
        ]
        bought = {row[:2] for row in rows_of(before) if row[2] == "buy"}
        assert not bought & {row[:2] for row in rows_of(held)}


def test_an_order_stays_on_one_side():
    log = log_of(
        "u z buy 0", "u a buy 1", "u b buy 2", *(f"u {i} buy 3" for i in "cde"), "u c view 4"
    )
    for split in (sr.leave_last_out(log), sr.split_by_time(log, 0.2, 0.4)):
        assert split.test.items.text == [*"cde"]


def test_absurd_times_move_no_split(shop):
    frame = shop.to_frame().with_columns(pl.col("timestamp").dt.epoch("s"))
    odd = (
        frame.filter(behavior="view")
        .head(2)
        .with_columns(timestamp=pl.Series([-2134949234, 2122867355]))
    )
    log = sr.read_events(pl.concat([frame, odd]))
    assert rows_of(sr.split_by_time(log).test) == rows_of(sr.split_by_time(shop).test)
    assert log.newest == shop.newest


def test_a_random_holdout_is_seeded_and_whole(shop):
    log = untimed(shop)
    split = sr.random_holdout(log, seed=1)
    assert sorted(rows_of(split.train) + rows_of(split.valid) + rows_of(split.test)) == rows_of(log)
    assert rows_of(split.test) == rows_of(sr.random_holdout(log, seed=1).test)
    assert rows_of(split.test) != rows_of(sr.random_holdout(log, seed=2).test)


def test_a_split_that_does_not_suit_the_log_names_one_that_does(shop):
    with pytest.raises(InputError, match="random_holdout"):
        sr.split_by_time(untimed(shop))
    with pytest.raises(InputError, match="leak"):
        sr.random_holdout(shop)


def test_the_simulated_shop_is_seeded_and_labelled(shop):
    assert sr.simulate_shop(240, 200, 30, seed=1).fingerprint == shop.fingerprint
    assert sr.simulate_shop(240, 200, 30, seed=2).fingerprint != shop.fingerprint
    assert "simulated" in repr(sr.leave_last_out(shop).train)
    assert shop.behaviors == ("view", "cart", "buy")


def test_noise_lowers_the_conversion_of_views():
    calm, noisy = (Funnel.of(sr.simulate_shop(200, noise=noise)).rates[0] for noise in (0, 0.7))
    assert noisy < calm / 2
