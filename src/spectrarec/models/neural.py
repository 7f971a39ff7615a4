"""What all models that are trained by gradient descent share."""

import math
from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor, nn

from spectrarec.arrays import Floats, part_of
from spectrarec.data.events import EventLog
from spectrarec.data.splits import cut_for_stopping
from spectrarec.evaluation.heldout import HeldOut
from spectrarec.evaluation.statistics import FEWEST_USERS
from spectrarec.models.contract import State
from spectrarec.models.validation import Validation, beside_simple_rules
from spectrarec.models.vectors import ItemVectors, VectorRecommender
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.selection import Scores
from spectrarec.training.loop import Objective, best_epoch, train
from spectrarec.training.options import TrainingOptions
from spectrarec.training.run import Run

_EPOCHS_WITHOUT_VALIDATION = 20
_FINE_TUNING_SHARE = 0.15  # of the epochs up to the best one
_MOST_UNSEEN = 0.1  # of the events; fine-tuning does not make up for more
_NETWORK = "network."


def with_new_items(rows: Floats, log: EventLog) -> Floats:
    """[items, dim]. One that was not there in training starts as the average item."""
    return np.pad(rows, ((0, len(log.items) - len(rows)), (0, 0)), "mean")


class NeuralRecommender[Config: TrainingOptions, Network: nn.Module](VectorRecommender[Config]):
    network: Network
    item_rows: Tensor  # [items, dim], on the device
    _item_columns: Tensor | None = None
    searched_items = 16_384

    @property
    def answers_with_torch(self) -> bool:
        return True

    @abstractmethod
    def build(self, log: EventLog) -> Network:
        """A new, untrained network."""

    @abstractmethod
    def objective(self) -> Objective:
        """Batches and a loss over `self.log`."""

    @abstractmethod
    def refresh(self) -> None:
        """Recompute what scoring keeps from the network's weights."""

    @abstractmethod
    def encode(self, context: Context) -> Tensor:
        """[rows, dim]: each row's user vector."""

    def keep_items(self, rows: Tensor) -> None:
        self.item_rows, self._item_columns = rows.detach(), None
        self.items = ItemVectors(self.item_rows.cpu().numpy())

    @property
    def item_columns(self) -> Tensor:
        """[dim, items]. A product with a transposed view takes twice as long."""
        if self._item_columns is None:
            self._item_columns = self.item_rows.T.contiguous()
        return self._item_columns

    @torch.no_grad()
    def user_vectors(self, context: Context) -> Floats:
        return self.encode(context).float().cpu().numpy()

    @torch.no_grad()
    def score(self, context: Context) -> Scores:
        return (self.encode(context) @ self.item_columns).cpu().numpy()

    def pretrain(self, run: Run) -> None:
        """A stage before the main one, for a model that has it."""

    def train(self, log: EventLog, valid: HeldOut | None, run: Run) -> None:
        if valid is not None:
            self._train_against(log, valid, run)
            return
        validation = Validation.of(log, run.horizon, run.rng("figures"))
        earlier = validation.cut.visible
        cut = cut_for_stopping(earlier, run.rng("validation"), self.options.validation_users)
        if len(held := HeldOut.after(cut)) < FEWEST_USERS:
            self.train_from_scratch(log, None, run)
            return
        self.train_from_scratch(cut.visible.net, held, run)
        if validation.parts:
            self.fine_tune(earlier.net, run.within("before validation"))
            self.validation = validation.figures(self)
        if len(cut.visible.net) < (1 - _MOST_UNSEEN) * len(log):
            curve = self.curve
            self.train_from_scratch(log, None, run.within("on all events"), self._best_epoch())
            self.curve = curve + self.curve
        else:
            self.fine_tune(log, run.within("on all events"))

    def _train_against(self, log: EventLog, valid: HeldOut, run: Run) -> None:
        """Some of the caller's users stop the training, and others give the figures."""
        most, order = self.options.validation_users, run.rng("figures").permutation(len(valid))
        stopping = min(most, len(valid) // 2) if len(valid) >= 2 * FEWEST_USERS else len(valid)
        self.train_from_scratch(log, valid.take(order < stopping), run)
        if len(apart := valid.take((order >= stopping) & (order < stopping + most))):
            self.validation = beside_simple_rules(self, {valid.protocol(log): apart})

    def train_from_scratch(
        self, log: EventLog, valid: HeldOut | None, run: Run, epochs: int | None = None
    ) -> None:
        """`epochs` is how long to train where nothing validates."""
        run.seed_torch("weights")
        self.device = run.device
        self.network = self.build(log).to(run.device).eval()
        self.pretrain(run)
        self.index(log)

        def validate() -> float:
            assert valid is not None
            self.refresh()
            return self.measure(self._sampled(valid, run))

        options = self.options
        if valid is None:
            epochs = epochs or min(options.epochs, _EPOCHS_WITHOUT_VALIDATION)
            options = options.model_copy(update={"epochs": epochs})
        check = None if valid is None else validate
        self.curve = train(self.objective(), options, run, check, options.monitor)
        self.refresh()

    def fine_tune(self, log: EventLog, run: Run) -> None:
        """A few more epochs on the whole log cost far less than training again."""
        self.index(log)
        epochs = math.ceil(_FINE_TUNING_SHARE * self._best_epoch())
        options = self.options.model_copy(update={"epochs": epochs})
        self.curve = self.curve + train(self.objective(), options, run)
        self.refresh()

    def _best_epoch(self) -> int:
        return best_epoch([epoch for epoch in self.curve if epoch.stage == self.curve[0].stage])

    def measure(self, valid: HeldOut) -> float:
        """The figure that training stops early on."""
        return valid.measure(self, self.options.monitor)

    def _sampled(self, valid: HeldOut, run: Run) -> HeldOut:
        return valid.sample(self.options.validation_users, run.rng("validation"))

    def state(self) -> State:
        return {_NETWORK + name: t.cpu().numpy() for name, t in self.network.state_dict().items()}

    def restore_network(self, network: Network, state: State) -> None:
        network.load_state_dict(
            {n: torch.from_numpy(a) for n, a in part_of(state, _NETWORK).items()}
        )
        self.network = network.to(self.device).eval()
