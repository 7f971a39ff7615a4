"""Training the ranker of `together`: a part of a later order is the cart, and the rest labels."""

from typing import Any

import numpy as np

from spectrarec.arrays import positions_in_row
from spectrarec.data.events import EventLog
from spectrarec.models.contract import Model
from spectrarec.models.hybrid.network import RankerNetwork, RankerObjective, train_ranker
from spectrarec.models.hybrid.training_set import TrainingSet
from spectrarec.models.together.baskets import Baskets, baskets_of
from spectrarec.models.together.model import Together
from spectrarec.models.together.same_order import SameOrder
from spectrarec.pipeline.answer import blocks
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.features import feature_names
from spectrarec.pipeline.lists import ItemLists
from spectrarec.pipeline.ranker import Ranker
from spectrarec.pipeline.request import Request
from spectrarec.threads import parallel_map
from spectrarec.training.options import LoopOptions
from spectrarec.training.run import Run

_LISTS_PER_FOLD, _MOST_DRAWS = 3500, 4  # an order gives up to so many different carts
_LIST_SIZE = 64
_CART_SIZES = (1, 1, 2, 3, 3, 4, 6, 10)
_NAMED_SHARE = 0.5  # of the carts: the others are a guest's
_STOPPING_SHARE = 0.15
_FEWEST_LISTS = 1000
_WIDTH = 48


class CartTrainer:
    def __init__(self, run: Run) -> None:
        self.run, self.rng = run, run.rng("carts")
        self.names: tuple[str, ...] = ()
        self.parts: list[TrainingSet] = []
        self.stopping: list[Any] = []

    def add(self, model: Model[Any], sources: list[Model[Any]], later: EventLog) -> None:
        """Lists from the purchases in `later`, none of which `model` or its sources have seen."""
        baskets = baskets_of(later)
        orders = np.flatnonzero(baskets.items.lengths > 1)
        if not (baskets.are_orders and len(orders)):
            return
        (same_order := SameOrder()).index(model.log)
        if not same_order.are_orders:
            return
        together = Together(model, same_order, sources)
        self.names = feature_names(together.sources)
        drawn = self.rng.permutation(np.tile(orders, _MOST_DRAWS))[:_LISTS_PER_FOLD]
        apart = self.rng.random(len(baskets.user)) < _STOPPING_SHARE
        for stops in (False, True):
            parts = self._lists(together, baskets, drawn[apart[drawn] == stops])
            self.parts += parts
            self.stopping += [np.full(len(part), stops) for part in parts]

    def train(self, options: LoopOptions) -> Ranker | None:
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
        return Ranker(self.names, network.weights())

    def _lists(self, model: Together, baskets: Baskets, orders: Any) -> list[TrainingSet]:
        rng, whole = self.rng, baskets.items.take(orders)
        shuffled = whole._replace(
            item=whole.item[np.argsort(whole.row + rng.random(len(whole.item)))]
        )
        sizes = np.minimum(rng.choice(_CART_SIZES, len(orders)), whole.lengths - 1)
        in_cart = positions_in_row(whole.row) < sizes[whole.row]
        cart, rest = (shuffled.scored().select(keep).items for keep in (in_cart, ~in_cart))
        users = np.where(rng.random(len(orders)) < _NAMED_SHARE, baskets.user[orders], -1)
        request = Request.of(
            model.log, users, 1, exclude_seen="none", include_out_of_stock=True, cart=cart
        )
        requests = blocks(model, request)
        starts, rngs = np.cumsum([0, *map(len, requests)]), rng.spawn(len(requests))

        def sample(block: int) -> TrainingSet:
            context = Context.of(model.log, requests[block])
            labels = ItemLists(rest.offsets[starts[block] : starts[block + 1] + 1], rest.item)
            return TrainingSet.sample(
                context,
                *model.ranker_input(context),
                np.arange(len(self.names)),
                labels,
                np.zeros(len(context), bool),
                _LIST_SIZE,
                rngs[block],
            )

        return parallel_map(sample, range(len(requests)))
