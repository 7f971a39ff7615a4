"""How unlike the items of a list are to each other, and to the user's history."""

import numpy as np
from scipy.sparse import csr_array

from spectrarec.arrays import Floats, Ints, rows_of
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Histories
from spectrarec.data.matrices import interactions
from spectrarec.data.pairs import Pairs

_SAMPLED_USERS = 500
_NEWEST_EVENTS = 50
_POLE = 1e-6


def diversity(log: EventLog, row: Ints, item: Ints, history: Histories) -> dict[str, float | None]:
    """Mean cosines within lists (internal) and between list and history (external).

    `row` and `item` are the entries of the lists.

    Every model is measured against one reference: an item is the set of users who touched it.
    The PDB4Rec paper's figure is the reciprocal of the mean, which has a pole at 0, so
    1 - cosine is given too, and both for random lists of the same lengths.
    """
    rng = np.random.default_rng(0)
    sampled = rng.permutation(len(history)) < _SAMPLED_USERS
    row, item = row[sampled[row]], item[sampled[row]]
    history = history.select(sampled[history.row]).newest(_NEWEST_EVENTS)
    seen = Pairs.of(len(history), history.row, history.item)
    reference = _unit_items(log)
    figures: dict[str, float | None] = {}
    random = rng.integers(len(log.items), size=len(item))
    for prefix, items in (("", item), ("random_", random)):
        listed = Pairs.of(len(history), row, items)
        for kind, others in (("internal", listed), ("external", seen)):
            cosine = _mean_cosine(reference, listed, others)
            figures[f"{prefix}{kind}_distance"] = None if cosine is None else 1 - cosine
            figures[f"{prefix}{kind}_diversity"] = 1 / cosine if cosine and cosine > _POLE else None
    return figures


def _unit_items(log: EventLog) -> csr_array:
    items = interactions(log).T.tocsr()
    users = np.diff(items.indptr)
    items.data = 1 / np.sqrt(users[rows_of(users)])
    return items


def _mean_cosine(reference: csr_array, left: Pairs, right: Pairs) -> float | None:
    """The mean over users of the mean cosine of their pairs of different items."""

    def summed(pairs: Pairs) -> csr_array:
        shape = (pairs.rows, reference.shape[0])
        return csr_array((np.ones(len(pairs)), pairs.item, pairs.offsets), shape) @ reference

    shared = (right.find(left.row, left.item) >= 0) & (np.diff(reference.indptr)[left.item] > 0)
    same: Ints = np.bincount(left.row[shared], minlength=left.rows)
    totals: Floats = (summed(left) * summed(right)).sum(axis=1) - same
    counts = left.lengths * right.lengths - same
    return float(np.mean(totals[counts > 0] / counts[counts > 0])) if counts.any() else None
