"""Training the ranker of `together`: a part of a later order is the cart, and the rest labels."""

from typing import Any

import numpy as np

from spectrarec.arrays import Floats, Ints, Mask, positions_in_row
from spectrarec.data.events import EventLog
from spectrarec.models.contract import Model
from spectrarec.models.ranking.network import RankerNetwork, RankerObjective, train_ranker
from spectrarec.models.ranking.sampling import sample_lists
from spectrarec.models.ranking.training_set import TrainingSet
from spectrarec.models.together.baskets import Baskets, baskets_of, checkout_pause, has_orders
from spectrarec.models.together.model import Together
from spectrarec.models.together.same_order import SameOrder
from spectrarec.pipeline.answer import answer
from spectrarec.pipeline.constraints import Constraints
from spectrarec.pipeline.features import feature_names
from spectrarec.pipeline.lists import ItemLists
from spectrarec.pipeline.ranker import Ranker
from spectrarec.pipeline.request import Request
from spectrarec.pipeline.selection import top_k
from spectrarec.training.options import LoopOptions
from spectrarec.training.run import Run

_LISTS_PER_FOLD, _MOST_DRAWS = 3500, 4  # an order gives up to so many different carts
_LIST_SIZE = 64
_CART_SIZES = (1, 1, 2, 3, 3, 4, 6, 10)
_NAMED_SHARE = 0.5  # of the carts: the others are a guest's
_STOPPING_SHARE = 0.15
_FEWEST_LISTS = 1000
_WIDTH = 48
_PROBING_CARTS, _MOST_FIRSTS = 1000, 0.22  # the share of them for which one item may come first
_PENALTY_STEP, _MOST_PENALTY = 0.05, 0.7  # in the log of an item's chance


class CartTrainer:
    def __init__(self, run: Run) -> None:
        self.run, self.rng = run, run.rng("carts")
        self.names: tuple[str, ...] = ()
        self.parts: list[TrainingSet] = []
        self.stopping: list[Mask] = []
        self.latest: tuple[Together, ItemLists]  # the last fold's model, and carts new to it

    def add(self, model: Model[Any], sources: list[Model[Any]], later: EventLog) -> None:
        """Lists from the purchases in `later`, none of which `model` or its sources have seen."""
        baskets = baskets_of(later, checkout_pause(later))
        orders = np.flatnonzero(baskets.items.lengths > 1)
        if not (len(orders) and has_orders(later)):
            return
        (same_order := SameOrder()).index(model.log)
        if not same_order.are_orders:
            return
        # It outlives the fold, so it must not hold the fold's model with all of its tables.
        together = Together(same_order, same_order, sources)
        self.names = feature_names(together.sources)
        drawn = self.rng.permutation(np.tile(orders, _MOST_DRAWS))[:_LISTS_PER_FOLD]
        apart = self.rng.random(len(baskets.user)) < _STOPPING_SHARE
        self.latest = together, self._divided(baskets, drawn[:_PROBING_CARTS])[0]
        for stops in (False, True):
            parts = self._lists(together, baskets, drawn[apart[drawn] == stops])
            self.parts += parts
            self.stopping += [np.full(len(part), stops) for part in parts]

    def train(
        self, owner: Model[Any], sources: list[Model[Any]], options: LoopOptions
    ) -> Together | None:
        """None with too few orders to learn from."""
        if sum(map(len, self.parts)) < _FEWEST_LISTS:
            return None
        examples, apart = TrainingSet.join(self.parts), np.concatenate(self.stopping)
        self.run.seed_torch("weights")
        network = RankerNetwork.scaled_to(examples, _WIDTH, self.run.device)
        learned, stopping = (
            RankerObjective(network, examples, np.flatnonzero(keep), options.batch_size)
            for keep in (~apart, apart)
        )
        train_ranker(learned, stopping, options, self.run)
        ranker = Ranker(self.names, network.weights())
        model = Together(owner, None, sources, ranker, self._penalties(ranker))
        # Over the whole log, baskets may have turned out too small to count as orders.
        return model if feature_names(model.sources) == self.names else None

    def _penalties(self, ranker: Ranker) -> Floats:
        """An item that comes first for every cart says nothing about any of them. So one that
        does for too many yields where it leads narrowly, which costs next to no accuracy."""
        model, carts = self.latest
        model.ranker, guests = ranker, np.full(len(carts.lengths), -1)
        request = Request.of(model.log, guests, 5, include_out_of_stock=True, cart=carts)
        lists = answer(model, request).lists
        firsts = Constraints.only(np.ones(len(guests), np.int64), len(model.log.items))
        while True:
            lowered = lists._replace(score=lists.score - model.penalties[lists.item])
            leads = np.bincount(top_k(lowered, firsts).item, minlength=len(model.penalties))
            too_often = (leads > _MOST_FIRSTS * len(guests)) & (model.penalties < _MOST_PENALTY)
            if not too_often.any():
                return model.penalties
            model.penalties[too_often] += _PENALTY_STEP

    def _divided(self, baskets: Baskets, orders: Ints) -> tuple[ItemLists, ItemLists]:
        """A random part of each order, and the rest of it."""
        rng, whole = self.rng, baskets.items.take(orders)
        item = whole.item[np.argsort(whole.row + rng.random(len(whole.item)))]
        sizes = np.minimum(rng.choice(_CART_SIZES, len(orders)), whole.lengths - 1)
        in_cart = positions_in_row(whole.row) < sizes[whole.row]
        shuffled = ItemLists(whole.offsets, item).scored()
        return shuffled.select(in_cart).items, shuffled.select(~in_cart).items

    def _lists(self, model: Together, baskets: Baskets, orders: Ints) -> list[TrainingSet]:
        rng, (cart, rest) = self.rng, self._divided(baskets, orders)
        users = np.where(rng.random(len(orders)) < _NAMED_SHARE, baskets.user[orders], -1)
        request = Request.of(
            model.log, users, 1, exclude_seen="none", include_out_of_stock=True, cart=cart
        )
        columns, discovery = np.arange(len(self.names)), np.zeros(len(orders), bool)
        return sample_lists(
            model, model.ranker_input, request, columns, rest, discovery, _LIST_SIZE, rng
        )
