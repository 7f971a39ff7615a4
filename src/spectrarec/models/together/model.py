"""The model behind `together`: a ranker over what the cart suggests, and what its user does."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from spectrarec.arrays import Floats, part_of, prefixed
from spectrarec.data.histories import Histories
from spectrarec.models.contract import Model, State, first_reasons
from spectrarec.models.together.same_order import SameOrder
from spectrarec.options import Options
from spectrarec.pipeline.candidates import OWN_EVENTS, Quota, retrieve
from spectrarec.pipeline.constraints import Constraints
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.features import compute_features
from spectrarec.pipeline.lists import ItemLists, ScoredLists
from spectrarec.pipeline.ranker import Ranker, Weights
from spectrarec.pipeline.selection import Scores

_QUOTA = Quota(30, 30)
_OF_THE_USER = ("recent", "buy-again", "trending")
_OF_THE_CART = ("content",)


class Together(Model[Options]):
    """Without a ranker, `same_order` answers alone."""

    name = "together"

    def __init__(
        self,
        owner: Model[Any],
        same_order: SameOrder | None = None,
        shared: Sequence[Model[Any]] = (),
        ranker: Ranker | None = None,
        penalties: Floats | None = None,
    ) -> None:
        """`shared` holds the owner's sources, some of which serve here too. `penalties` is
        [items], and is taken from the ranker's scores."""
        super().__init__()
        if same_order is None:
            (same_order := SameOrder()).index(owner.log)
        self._log, self.owner, self.same_order, self.ranker = owner.log, owner, same_order, ranker
        self.penalties = np.zeros(len(owner.log.items), np.float32)
        if penalties is not None:
            self.penalties[: len(penalties)] = penalties
        self.sources: list[Model[Any]] = [
            same_order,
            *(OnCart(source) for source in shared if source.name in _OF_THE_CART),
            *(source for source in shared if source.name in _OF_THE_USER),
        ]

    @property
    def neighbors(self) -> ScoredLists:
        return self.owner.neighbors

    def memory_per_row(self, k: int) -> int:
        return 64 * (OWN_EVENTS + len(self.sources) * max(_QUOTA.most, k))

    def score(self, context: Context) -> Scores:
        if self.ranker is None:
            return self.same_order.score(context)
        scores = self.ranker.score(*self.ranker_input(context))
        scores.score[:] -= self.penalties[scores.item]
        return scores

    def ranker_input(self, context: Context) -> tuple[ItemLists, Floats]:
        candidates = retrieve(self.sources, context, _QUOTA)
        return candidates, compute_features(self.sources, context, candidates)

    def state(self) -> State:
        assert self.ranker is not None
        parts = {"orders": self.same_order.state(), "ranker": self.ranker.weights._asdict()}
        return {**prefixed(parts), "penalties": self.penalties}

    @classmethod
    def restored(
        cls, owner: Model[Any], shared: Sequence[Model[Any]], names: tuple[str, ...], state: State
    ) -> Self:
        (same_order := SameOrder()).restore(owner.log, part_of(state, "orders."))
        ranker = Ranker(names, Weights(**part_of(state, "ranker.")))
        return cls(owner, same_order, shared, ranker, state["penalties"])

    def reasons(self, context: Context, lists: ItemLists) -> list[str | None]:
        return first_reasons(self.sources, context, lists)


class OnCart(Model[Options]):
    """A source that is shown the cart, as a guest's purchases, in place of the user's events."""

    def __init__(self, source: Model[Any]) -> None:
        super().__init__()
        self._log, self.source, self.name = source.log, source, f"cart.{source.name}"

    def score(self, context: Context) -> Scores:
        return self.source.score(self._cart(context))

    def candidates(self, context: Context, constraints: Constraints) -> Scores | None:
        return self.source.candidates(self._cart(context), constraints)

    @property
    def feature_names(self) -> Sequence[str]:
        return self.source.feature_names

    def features(self, context: Context, candidates: ItemLists, out: Floats) -> None:
        self.source.features(self._cart(context), candidates, out)

    def reasons(self, context: Context, lists: ItemLists) -> list[str | None]:
        return self.source.reasons(self._cart(context), lists)

    def _cart(self, context: Context) -> Context:
        return context.once(_as_history, self.log.target_index)


def _as_history(context: Context, target: int) -> Context:
    assert context.cart is not None
    offsets, item = context.cart
    behavior, time = np.full(len(item), target, np.int16), np.zeros(len(item), np.int64)
    return context.with_history(Histories(offsets, item, behavior, time))
