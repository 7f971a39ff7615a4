import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spectrarec as sr
from spectrarec.data.histories import Histories
from tests.support import listed, log_of, quick, rows_of

small = st.integers(0, 3)
events = st.lists(st.tuples(small, small | st.integers(-(2**60), 2**60), small, small), max_size=80)


def collected(rows):
    row, time, behavior, item = np.array(rows, np.int64).reshape(-1, 4).T
    return Histories.collect(4, row, item, behavior, time)


def plain(history):
    return [*zip(history.row, history.time, history.behavior, history.item, strict=True)]


@settings(derandomize=True, deadline=None)
@given(events)
def test_events_are_ordered_by_user_time_behaviour_and_item(rows):
    history = collected(rows)
    assert plain(history) == sorted(rows)
    later = [
        len({t for r, t, *_ in rows if r == row and t > time}) for row, time, *_ in sorted(rows)
    ]
    assert history.moments_after.tolist() == later


@settings(derandomize=True, deadline=None)
@given(events, events)
def test_a_merge_adds_each_new_event_once(own, other):
    assert plain(collected(own).merge(collected(other))) == sorted([*own, *set(other) - set(own)])


def test_extending_a_log_keeps_every_position():
    log = log_of("u m view 1", "u n view 2", "u m cart 3", "w m buy 4")
    later = log_of("a z cart 5", "a b cart 6", "u b cart 7", "w m buy 4", "w n buy 8")
    assert later.behaviors[0] != log.behaviors[0]
    both = log.extend(later)
    assert (both.users.text, both.items.text) == ([*"uwa"], [*"mnbz"])
    assert both.behaviors == log.behaviors
    assert rows_of(both) == sorted({*rows_of(log), *rows_of(later)})
    assert both.extend(later).fingerprint == both.fingerprint
    with pytest.raises(sr.InputError, match="'hover'"):
        log.extend(log_of("u m hover 9", "u m buy 9"))


def test_numeric_ids_turn_to_text_only_when_a_new_one_needs_it():
    log = sr.read_events({"user_id": [7], "item_id": [1], "behavior": ["buy"]})
    both = log.extend(sr.read_events({"user_id": ["07"], "item_id": ["2"], "behavior": ["buy"]}))
    assert (both.users.values, both.items.values) == (["7", "07"], [1, 2])


def test_the_default_model_can_index_a_longer_log_with_its_ranker(shop):
    model = quick("hybrid").fit(shop)
    last = shop.to_frame()["timestamp"].max()
    new = pl.DataFrame(
        {"user_id": "a", "item_id": "a-new", "behavior": ["view", "cart"], "timestamp": last}
    )
    before = model.recommend(k=1)
    model.index(
        shop.extend(sr.read_events(pl.concat([new, shop.to_frame().filter(behavior="buy")])))
    )
    assert listed(model.recommend("a", 1)) == ["a-new"]
    assert (model.recommend(shop.users.text, 1)["item_id"] == before["item_id"]).mean() > 0.9
