"""Models that score by the dot product of a user's vector and an item's."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spectrarec.arrays import Floats, Ints, offsets_of
from spectrarec.data.histories import Histories
from spectrarec.models.base import Recommender
from spectrarec.models.contract import Config, Opinion
from spectrarec.ranking.pairs import Pairs, Shortlist
from spectrarec.ranking.query import Filters, Query
from spectrarec.ranking.topk import Scores, best_of

# As a source, a model proposes from this many best-sellers, so that the time per user does not
# grow with the catalogue. Item neighbours propose the long tail, and every candidate is scored.
_PROPOSABLE_ITEMS = 16_384
_USERS_PER_BLOCK = 2048


class ItemTable:
    """Item vectors, in each layout that is needed."""

    def __init__(self, rows: Tensor, best_sellers: Ints) -> None:
        self.rows = rows.detach()
        self.proposable = np.sort(best_sellers[:_PROPOSABLE_ITEMS])

    @cached_property
    def columns(self) -> Tensor:
        """A product with a transposed view takes twice as long."""
        return self.rows.T.contiguous()

    @cached_property
    def proposable_columns(self) -> Tensor:
        everything = len(self.proposable) == len(self.rows)
        return self.columns if everything else self.rows[self.proposable].T.contiguous()

    @cached_property
    def lengths(self) -> Tensor:
        norms: Tensor = self.rows.norm(dim=1).clamp(min=1e-9)
        return norms

    def profiles(self, history: Histories, weights: Floats) -> Tensor:
        """Each row's weighted sum of the vectors of its events' items."""
        return weighted_sums(self.rows, history.item, history.lengths, weights)


class VectorRecommender(Recommender[Config]):
    items: ItemTable

    @abstractmethod
    def user_vectors(self, query: Query) -> Tensor: ...

    def score(self, query: Query) -> Scores:
        return self.user_vectors(query) @ self.items.columns

    def vectors(self) -> tuple[Tensor, Tensor]:
        users = np.arange(len(self.log.users))
        filters = Filters.usual(self.log, 1)
        blocks = np.split(users, users[_USERS_PER_BLOCK::_USERS_PER_BLOCK])
        parts = [self.user_vectors(Query.of(self.log, block, filters)) for block in blocks]
        return torch.cat(parts), self.items.rows

    def similarity(self, items: Ints) -> Scores:
        return (
            functional.normalize(self.items.rows[items]) @ self.items.columns / self.items.lengths
        )

    def consult(self, query: Query) -> Opinion:
        return VectorOpinion(self, query, self.user_vectors(query)[:, None])


class VectorOpinion(Opinion):
    """`probes` holds a few vectors per row: the first proposes, and all give evidence."""

    def __init__(self, model: VectorRecommender[Config], query: Query, probes: Tensor) -> None:
        super().__init__(model, query)
        self.items, self.probes = model.items, probes

    def proposals(self, query: Query) -> Scores:
        items, filters = self.items, query.filters
        if filters.allowed is None and len(items.proposable) == len(items.rows):
            return self.probes[:, 0] @ items.columns
        among, columns = items.proposable, items.proposable_columns
        if filters.allowed is not None:
            order = self.model.log.best_sellers
            among = np.sort(order[filters.allowed[order]][:_PROPOSABLE_ITEMS])
            columns = items.rows[among].T
        return best_among(self.probes[:, 0] @ columns, among, query)

    def products(self, pairs: Pairs) -> Floats:
        """Pairs by probes."""
        table = torch.as_tensor(pairs.padded(pairs.item), device=self.probes.device)
        products = functional.embedding(table, self.items.rows) @ self.probes.mT
        values: Floats = products.cpu().numpy()[pairs.row, pairs.place]
        return values

    def evidence(self, pairs: Pairs) -> list[Floats]:
        products = self.products(pairs)
        item_length = self.items.lengths.cpu().numpy()[pairs.item]
        probe_length = self.probes.norm(dim=2).clamp(min=1e-9).cpu().numpy()[pairs.row]
        cosines = products / (probe_length * item_length[:, None])
        return [below_best(pairs, products[:, 0]), *cosines.T]


def below_best(pairs: Pairs, scores: Floats) -> Floats:
    """Scores mean something only beside the same user's other scores."""
    gap: Floats = scores - pairs.padded(scores, -np.inf).max(1)[pairs.row]
    return gap


def best_among(scores: Tensor, among: Ints, query: Query) -> Shortlist:
    """`best_of` for scores whose columns are only the ascending, allowed items `among`."""
    if not len(among):
        return Shortlist.empty()
    column = np.minimum(np.searchsorted(among, query.history.item), len(among) - 1)
    history = replace(query.history, item=column).select(among[column] == query.history.item)
    filters = replace(query.filters, allowed=None)
    best = best_of(scores, replace(query, history=history, filters=filters))
    return replace(best, item=among[best.item])


def weighted_sums(table: Tensor, rows: Ints, lengths: Ints, weights: Floats) -> Tensor:
    """Sum each consecutive run of `lengths` weighted rows of the table."""
    return functional.embedding_bag(
        torch.as_tensor(rows, dtype=torch.int64, device=table.device),
        table,
        torch.as_tensor(offsets_of(lengths), device=table.device),
        mode="sum",
        per_sample_weights=torch.as_tensor(weights, dtype=table.dtype, device=table.device),
        include_last_offset=True,
    )
