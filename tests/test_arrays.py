import numpy as np

from spectrarec.arrays import batches_within


def test_batches_cover_every_row_even_one_over_budget():
    assert batches_within(np.array([2, 2, 50, 1, 1]), 4) == [slice(0, 2), slice(2, 3), slice(3, 5)]
