import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from spectrarec.arrays import batches_within, descending_key, sort_order, sorted_columns

wide = st.integers(-(2**60), 2**60)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 3), wide | st.integers(0, 2), wide), min_size=1),
    st.sampled_from([1, 600]),  # only long columns are packed
)
def test_sort_order_equals_a_stable_sort(rows, copies):
    rows = rows * copies
    assert sort_order(*np.array(rows).T).tolist() == sorted(range(len(rows)), key=rows.__getitem__)
    assert [*zip(*sorted_columns(*np.array(rows).T), strict=True)] == sorted(rows)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(width=32, allow_nan=False), min_size=1))
def test_descending_key_orders_as_the_scores_do(scores):
    order = sort_order(descending_key(np.array(scores, np.float32)))
    assert order.tolist() == sorted(range(len(scores)), key=lambda index: -scores[index])


def test_batches_cover_every_row_even_one_over_budget():
    assert batches_within(np.array([2, 2, 50, 1, 1]), 4) == [slice(0, 2), slice(2, 3), slice(3, 5)]


def test_narrow_columns_are_sorted_as_one_word():
    columns = np.random.default_rng(0).integers(-9, 9, (3, 2000))
    assert np.array(sorted_columns(*columns)).T.tolist() == sorted(columns.T.tolist())
