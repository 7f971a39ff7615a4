"""Substitutes: items that the same people choose, and that the catalogue describes alike."""

from functools import cached_property

import numpy as np

from spectrarec.arrays import Floats, Ints, positions_in_row
from spectrarec.data.events import EventLog
from spectrarec.jit import item_marks
from spectrarec.models.counting.nearest import product
from spectrarec.models.counting.term_index import TermIndex
from spectrarec.models.counting.weights import NEWEST_EVENTS
from spectrarec.pipeline.lists import ItemLists, ScoredLists, added, transposed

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
        history = log.history.newest(NEWEST_EVENTS)
        events = ItemLists(history.offsets, history.item).scored()
        counts = added(events, ScoredLists.empty(len(history)), item_marks(items))
        self.of_users = counts._replace(score=np.sqrt(counts.score))  # [users, items]
        row, item, value = self.of_users.row, counts.item, self.of_users.score
        breadth = np.bincount(row, value, len(history))  # [users]
        weight = np.maximum(breadth, 1) ** -0.5
        weight /= weight[breadth > 0].mean()
        self.totals = np.bincount(item, value, items).astype(np.float32)
        self.scale = (np.bincount(item, weight[row] * value**2, items) + _SHRINKAGE) ** -0.5
        # Times two items' totals, this is their product if each user chose items at random.
        self.chance = float(weight @ breadth**2 / breadth.sum() ** 2) * _chance_share(breadth)

        of_items = transposed(self.of_users, items)
        step = (-(-of_items.lengths // _MOST_USERS))[of_items.row]
        scores = (of_items.score * weight[of_items.item] * step).astype(np.float32)
        sampled = positions_in_row(of_items.row) % step == 0
        self.of_items = of_items._replace(score=scores).select(sampled)
        self.content = None if log.catalogue is None else TermIndex.of(log)

    def scores(self, items: Ints) -> ScoredLists:
        """A row per given item."""
        count, marks = len(self.log.items), item_marks(len(self.log.items))
        shared = product(self.of_items.take(items), self.of_users, count, count, marks)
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


def _chance_share(breadth: Ints) -> float:
    """Among a handful of users, nothing can be told from chance, and any shared one counts."""
    users = np.count_nonzero(breadth)
    return users / (users + _SHRINKAGE)
