"""The catalogue's terms, from item to term and from term to item."""

from functools import cached_property
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from spectrarec.arrays import Floats, Ints
from spectrarec.data.catalogue import Catalogue
from spectrarec.data.events import EventLog
from spectrarec.data.products.terms import WORD, Terms, terms_of
from spectrarec.jit import item_marks
from spectrarec.models.similarity.nearest import product
from spectrarec.pipeline.lists import ScoredLists, transposed, weighted_sums

_POPULARITY_POWER = 0.15
_NEW_AS_QUANTILE = 0.9  # a new item is searched for as if it sold like this share of the others
_OTHER_FIELDS = 0.3  # the weight of a category or a brand, beside all the words
# Every fold of a training has the same catalogue.
_terms: WeakKeyDictionary[Catalogue, Terms] = WeakKeyDictionary()


class TermIndex:
    def __init__(self, log: EventLog, catalogue: Catalogue, terms: Terms) -> None:
        self.log, self.catalogue, self.terms = log, catalogue, terms

    @classmethod
    def of(cls, log: EventLog, saved: Terms | None = None) -> Self:
        assert log.catalogue is not None
        if log.catalogue not in _terms:
            _terms[log.catalogue] = saved or terms_of(log.catalogue)
        return cls(log, log.catalogue, _terms[log.catalogue])

    @cached_property
    def by_item(self) -> ScoredLists:
        """[items, terms], with rows of at most unit length."""
        offsets, term, weight, field = self.terms
        scale = np.where(field == WORD, 1, _OTHER_FIELDS)
        return ScoredLists.of(offsets, term, weight * scale[term] / np.linalg.norm(self._scales))

    @property
    def _scales(self) -> list[float]:
        return [1 if kind == WORD else _OTHER_FIELDS for kind in np.unique(self.terms.field)]

    @cached_property
    def by_term(self) -> ScoredLists:
        return transposed(self.by_item, len(self.terms.field))

    @cached_property
    def postings(self) -> ScoredLists:
        """`by_term`, leaning towards what sells now or is new, and each term's heaviest first."""
        sales, new = self.log.recent_popularity, self.log.item_events == 0
        usual = np.quantile(sales[~new], _NEW_AS_QUANTILE)
        lean = (np.where(new, 1, sales / usual) + 1e-3) ** _POPULARITY_POWER
        offsets, item, weight = self.by_term
        scores = weight * lean[item]
        order = np.argsort(self.by_term.row - scores / (2 * scores.max(initial=1)), kind="stable")
        return ScoredLists.of(offsets, item[order], scores[order])

    def cosines(self, items: Ints) -> ScoredLists:
        """A row per given item, of all that share a term with it."""
        count = len(self.log.items)
        return product(self.by_item.take(items), self.by_term, count, count, item_marks(count))

    def smoothed(self, values: Floats, known: Floats) -> Floats:
        """[items, dim]: the mean of `values` over the `known` items that are like each."""
        both = np.column_stack([values * known[:, None], known]).astype(np.float32)
        of_terms = weighted_sums(self.by_term, both)
        of_terms /= of_terms[:, -1:] + 0.5
        sums = weighted_sums(self.by_item, of_terms)
        means: Floats = sums[:, :-1] / (sums[:, -1:] + 1e-3)
        return means

    @cached_property
    def item_features(self) -> Floats:
        """[items, 6]: the log of the price, if it has one; and how items like it are doing."""
        log, column = self.log, self.catalogue.role("price")
        prices = (
            np.zeros(len(log.items)) if column is None or column.numbers is None else column.numbers
        )
        priced, new = prices > 0, log.item_events == 0
        sales = np.log1p(10 * np.count_nonzero(~new) * log.recent_popularity)
        like = self.smoothed(np.stack([sales, new], 1), np.ones(len(new)))
        own = [np.log(np.where(priced, prices, 1)), priced, new, self.catalogue.described]
        return np.column_stack([*own, like]).astype(np.float32)
