import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spectrarec as sr
from spectrarec.data.matrices import interactions
from spectrarec.errors import DataWarning, InputError, NumericalError
from spectrarec.pipeline.answer import answer
from spectrarec.pipeline.lists import ScoredLists
from spectrarec.pipeline.request import Request
from tests.support import Fixed, listed, log_of, random_log

ORDER = {"a": 4.0, "b": 3.0, "c": 2.0, "d": 1.0}


@pytest.fixture
def model():
    """a > b > c > d. `u` bought a and b, and viewed c; a sells best."""
    return Fixed(log_of("u a buy", "u b buy", "u c view", "v d view", "w a buy"), ORDER)


def test_bought_items_are_left_out_and_a_short_list_is_not_padded(model):
    assert listed(model.recommend("u", 2)) == listed(model.recommend("u", 10**6)) == ["c", "d"]


def test_exclusion_by_behaviour(model):
    assert listed(model.recommend("u", exclude_seen="all")) == ["d"]
    assert listed(model.recommend("u", exclude_seen="none")) == [*"abcd"]
    assert listed(model.recommend("u", exclude_seen=["View"])) == [*"abd"]
    with pytest.raises(InputError, match="'veiw'"):
        model.recommend("u", exclude_seen="veiw")


def test_allow_and_deny(model):
    assert listed(model.recommend("v", 2, deny=["a", "a", "z"])) == ["b", "c"]
    assert listed(model.recommend("v", allow=pl.Series([*"dbz"]), deny={"b"})) == ["d"]
    assert listed(model.recommend(["v", "stranger"], allow=[])) == []


def test_strangers_get_labelled_best_sellers_in_the_order_asked(model):
    lists = model.recommend(["new", "v", "newer"], 1, deny=["a"])
    assert lists.drop("score").rows() == [
        ("new", "b", 1, "popular-fallback"),
        ("v", "b", 1, "model"),
        ("newer", "b", 1, "popular-fallback"),
    ]
    assert listed(model.recommend(["new", "newer"], 1)) == ["a", "a"]


@pytest.mark.parametrize("k", [0, -1, 2.5, True])
def test_k_must_be_a_positive_whole_number(model, k):
    with pytest.raises(InputError, match="k must"):
        model.recommend("u", k)


def test_ids_match_by_their_text_and_keep_their_type():
    frame = {"user_id": [2, 0, 42], "item_id": [900, 800, 900], "behavior": "buy"}
    model = sr.create("popular").fit(frame)
    assert model.recommend([2, 0]).select("user_id", "item_id").rows() == [(2, 800), (0, 900)]
    assert model.recommend([42]).equals(model.recommend(["42"]))
    assert model.recommend(["042"]).row(0)[::4] == ("042", "popular-fallback")


def test_fresh_events_are_excluded_too_and_unknown_items_reported(model):
    events = [{"item_id": "c", "behavior": "buy"}, {"item_id": "z", "behavior": "view"}]
    with pytest.warns(DataWarning, match="'z'"):
        assert listed(model.recommend("u", events=events)) == ["d"]
    with pytest.raises(InputError, match="user_id"):
        model.recommend(["u", "v"], events=events)
    with pytest.warns(DataWarning, match="behaviours.*'hover'"):
        hovered = model.recommend("u", events=[{"item_id": "c", "behavior": "hover"}])
    assert hovered.equals(model.recommend("u"))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_scores_that_are_not_numbers_are_an_error(bad):
    model = Fixed(log_of("u a view", "u b view", "u c buy"), {"a": bad, "b": 0.2, "c": 0.1})
    with pytest.raises(NumericalError):
        model.recommend("u")


def test_events_without_times_have_just_happened_in_the_order_given():
    model = sr.create("recent").fit(log_of("u a view 1", "u b view 2", "u c buy 3"))
    for order in ("ab", "ba"):
        events = [{"item_id": item, "behavior": "view"} for item in order]
        assert listed(model.recommend("guest", 2, events=events)) == [*reversed(order)]


def test_at_hides_what_came_later():
    model = sr.create("recent").fit(log_of("u a view 10", "u b view 20", "v c buy 30"))
    assert (
        listed(model.recommend("u", 1)) == listed(model.recommend("u", 1, at="last-event")) == ["b"]
    )
    assert listed(model.recommend("u", 1, at=15)) == ["a"]


class Sparse(Fixed):
    def score(self, context):
        table = super().score(context)[:, ::-1]
        rows, items = table.shape
        return ScoredLists.of(
            np.arange(rows + 1) * items, np.tile(np.arange(items)[::-1], rows), table.ravel()
        )


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    st.integers(0, 999),
    st.integers(2, 300),
    st.integers(1, 40),
    st.sampled_from([1, 3, 1000]),
    st.sampled_from([0.1, 1.0]),
    st.sampled_from([Fixed, Sparse]),
)
def test_top_k_equals_a_full_sort(seed, items, k, levels, allowed_share, kind):
    log, rng = (
        random_log(users=12, items=items, events=max(25, items // 4), seed=seed, timed=False),
        np.random.default_rng(seed),
    )
    scores = rng.integers(levels, size=(len(log.users), len(log.items))) - levels // 2
    allowed = rng.random(len(log.items)) < allowed_share
    lists = kind(log, scores).recommend(k=k, allow=log.items.ids.filter(allowed))
    bought = interactions(log, log.target_index).toarray() > 0
    for row, user in enumerate(log.users.ids):
        best = [
            i for i in np.argsort(-scores[row], kind="stable") if allowed[i] and not bought[row, i]
        ]
        assert listed(lists.filter(user_id=user)) == [log.items.ids[int(i)] for i in best[:k]]


def test_a_log_too_large_for_a_dense_table_runs_in_blocks():
    users = np.repeat(np.arange(200_000), 2)
    items = np.random.default_rng(0).integers(100_000, size=len(users))
    model = sr.create("itemknn").fit({"user_id": users, "item_id": items, "behavior": "buy"})
    assert model.recommend(k=3).height == 600_000


def test_a_disliked_item_is_not_listed_by_default():
    ratings = {"user_id": [*"aaabbbb"], "item_id": [*"xywxywz"], "rating": [1, 5, 3, 5, 5, 5, 5]}
    model = sr.create("popular").fit(ratings)
    assert model.recommend("a")["item_id"].to_list() == ["w", "z"]
    assert "x" in model.recommend("a", exclude_seen="like")["item_id"]


@pytest.mark.parametrize("name", ["hybrid", "itemknn", "trending"])
def test_rows_with_different_filters_and_moments_share_a_request(trained, name):
    model = trained(name)
    log, items = model.log, model.log.items.text
    options = [
        {"deny": items[::2]},
        {"k": 40, "explain": True},
        {"allow": items[::7], "exclude_seen": "all"},
        {"at": "2026-01-20", "deny": items[1::2]},
        {"at": "last-event", "exclude_seen": "none", "k": 3},
    ]
    requests = [Request.of(log, np.array([n, -1]), **each) for n, each in enumerate(options)]
    together, apart = answer(model, Request.stack(requests)), [answer(model, r) for r in requests]
    for ours, theirs in zip(
        together.lists, ScoredLists.stack([a.lists for a in apart]), strict=True
    ):
        assert np.array_equal(ours, theirs)
    assert together.reasons == [reason for each in apart for reason in each.reasons]


@pytest.mark.parametrize("timestamp", [None, "2026-06-01", "2099-01-01"])
def test_one_users_fresh_event_changes_no_other_list(trained, timestamp):
    model = trained("hybrid")
    event = {"user_id": "user-2", "item_id": "tea-1", "behavior": "cart", "timestamp": timestamp}
    with_event, without = model.recommend(events=[event]), model.recommend()
    others = pl.col("user_id") != "user-2"
    assert with_event.filter(others).equals(without.filter(others))
    assert not with_event.equals(without)


@pytest.mark.parametrize(
    "events",
    [
        [{"item_id": " tea-3", "behavior": "View"}, {"item_id": "tea-4", "behavior": "cart"}],
        [{"user_id": "guest", "item_id": "tea-3", "behavior": "cart", "timestamp": 1_767_300_000}],
        [{"item_id": "tea-3", "behavior": "cart", "timestamp": "2026-02-01 10:00:00+02:00"}],
        [{"item_id": "tea-3", "behavior": "cart", "timestamp": "31/01/2026 10:00"}],
        [{"sku": "tea-3", "event": "cart"}],
    ],
)
def test_fresh_events_as_dicts_equal_the_same_as_a_table(trained, events):
    as_dicts, as_table = (
        trained("hybrid").recommend("guest", events=e) for e in (events, pl.DataFrame(events))
    )
    assert as_dicts.equals(as_table)
    assert "model" in as_dicts["source"]
