"""Substitutes: items that the same people choose, and that the catalogue describes alike."""

from functools import cached_property

import numpy as np

from spectrarec.arrays import Floats, Ints, positions_in_row
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Histories
from spectrarec.jit import item_marks
from spectrarec.models.similarity.nearest import product
from spectrarec.models.similarity.term_index import TermIndex
from spectrarec.models.similarity.weights import NEWEST_EVENTS
from spectrarec.pipeline.lists import ItemLists, ScoredLists, added, transposed, weighted_sums

_MOST_USERS = 2000  # of an item: an even sample of them tells as much as all
_SHRINKAGE = 10  # users; two items that one person chose are not yet alike
_CONTENT_WEIGHT = 0.25
_SALES_POWER = 0.05


class Substitutes:
    """The cosine between items' users, less what chance alone would give it.

    Best-sellers share users with everything, and that is the part which is taken away. Someone
    who chooses an item often counts for more, and someone who chooses everything for less.
    """

    def __init__(self, log: EventLog) -> None:
        self.log, items = log, len(log.items)
        self.of_users = _root_counts(log.history.newest(NEWEST_EVENTS), items)
        self.of_items = transposed(self.of_users, items)
        users = len(log.users)
        breadth = weighted_sums(self.of_users, np.ones((items, 1), np.float32))[:, 0]
        weight = np.maximum(breadth, 1) ** -0.5  # [users]
        weight /= weight[breadth > 0].mean()
        self.totals = weighted_sums(self.of_items, np.ones((users, 1), np.float32))[:, 0]
        squares = self.of_items._replace(score=self.of_items.score**2)
        self.scale = (weighted_sums(squares, weight[:, None].copy())[:, 0] + _SHRINKAGE) ** -0.5
        # Times two items' totals, this is their product if each user chose items at random.
        self.chance = float(weight @ breadth**2 / breadth.sum() ** 2) * _chance_share(breadth)
        self.of_items.score[:] *= weight[self.of_items.item]
        self.content = None if log.catalogue is None else TermIndex.of(log)

    def scores(self, items: Ints) -> ScoredLists:
        """A row per given item."""
        count, marks = len(self.log.items), item_marks(len(self.log.items))
        shared = product(_sampled(self.of_items.take(items)), self.of_users, count, count, marks)
        own, other = items[shared.row], shared.item
        excess = shared.score - self.chance * self.totals[own] * self.totals[other]
        cosines = np.maximum(excess, 0) * self.scale[own] * self.scale[other]
        chosen = ScoredLists.of(shared.offsets, other, cosines)
        if self.content is None:
            return chosen
        alike = self.content.cosines(items)
        return added(chosen, alike._replace(score=alike.score * self._alive[alike.item]), marks)

    @cached_property
    def _alive(self) -> Floats:
        """[items]: the weight of content. Of items described alike, one that sells is best."""
        sales, new = self.log.recent_popularity, self.log.item_events == 0
        usual, good = np.quantile(sales[~new], [0.5, 0.9])
        lean = np.clip(np.where(new, usual, sales) / good, 1e-3, 1) ** _SALES_POWER
        weights: Floats = (_CONTENT_WEIGHT * lean).astype(np.float32)
        return weights


def _root_counts(history: Histories, items: int) -> ScoredLists:
    """[users, items]: the root of each pair's number of events."""
    events = ItemLists(history.offsets, history.item).scored()
    counts = added(events, ScoredLists.empty(len(history)), item_marks(items))
    np.sqrt(counts.score, out=counts.score)
    return counts


def _sampled(users: ScoredLists) -> ScoredLists:
    """Evenly spaced entries of a long row, each of which stands for those passed over."""
    if users.lengths.max(initial=0) <= _MOST_USERS:
        return users
    step = (-(-users.lengths // _MOST_USERS))[users.row]
    scaled = users._replace(score=(users.score * step).astype(np.float32))
    return scaled.select(positions_in_row(users.row) % step == 0)


def _chance_share(breadth: Floats) -> float:
    """Among a handful of users, nothing can be told from chance, and any shared one counts."""
    users = np.count_nonzero(breadth)
    return users / (users + _SHRINKAGE)
