"""What all models that are trained by gradient descent share."""

import math
from abc import abstractmethod
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from spectrarec.arrays import Floats
from spectrarec.data.events import EventLog
from spectrarec.data.splits import cut_for_validation
from spectrarec.evaluation.heldout import HeldOut
from spectrarec.models.contract import State, part_of
from spectrarec.models.validation import FEWEST_USERS, beside_simple_rules
from spectrarec.models.vectors import ItemVectors, VectorRecommender
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.selection import Scores
from spectrarec.training.loop import Objective, best_epoch, train
from spectrarec.training.options import TrainingOptions
from spectrarec.training.run import Run

Config = TypeVar("Config", bound=TrainingOptions)
Network = TypeVar("Network", bound=nn.Module)

_EPOCHS_WITHOUT_VALIDATION = 20
_FINE_TUNING_SHARE = 0.15  # of the epochs up to the best one
_NETWORK = "network."


class NeuralRecommender(VectorRecommender[Config], Generic[Config, Network]):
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
            self.train_from_scratch(log, valid, run)
            self.validation = beside_simple_rules(self, self._sampled(valid, run))
            return
        cut = cut_for_validation(log, run.rng("validation"), self.options.validation_users)
        held = HeldOut.of(cut.visible, cut.held_out)
        if len(held) < FEWEST_USERS:
            self.train_from_scratch(log, None, run)
        else:
            self.train(cut.visible, held, run)
            self.fine_tune(log, run)

    def train_from_scratch(self, log: EventLog, valid: HeldOut | None, run: Run) -> None:
        run.seed_torch("weights")
        self.device = run.device
        self.network = self.build(log).to(run.device).eval()
        self.pretrain(run)
        self.index(log)

        def validate() -> float:
            assert valid is not None
            self.refresh()
            return self._sampled(valid, run).measure(self, self.options.monitor, run.group)

        options = self.options
        if valid is None:
            options = options.model_copy(
                update={"epochs": min(options.epochs, _EPOCHS_WITHOUT_VALIDATION)}
            )
        check = None if valid is None else validate
        self.curve = train(self.objective(), options, run, check, options.monitor)
        self.refresh()

    def fine_tune(self, log: EventLog, run: Run) -> None:
        """A few more epochs on the whole log cost far less than training again."""
        self.index(log)
        epochs = math.ceil(_FINE_TUNING_SHARE * best_epoch(self.curve))
        options = self.options.model_copy(update={"epochs": epochs})
        self.curve = self.curve + train(self.objective(), options, run.within("on all events"))
        self.refresh()

    def _sampled(self, valid: HeldOut, run: Run) -> HeldOut:
        return valid.sample(self.options.validation_users, run.rng("validation"))

    def state(self) -> State:
        return {_NETWORK + name: t.cpu().numpy() for name, t in self.network.state_dict().items()}

    def restore_network(self, network: Network, state: State) -> None:
        network.load_state_dict(
            {n: torch.from_numpy(a) for n, a in part_of(state, _NETWORK).items()}
        )
        self.network = network.to(self.device).eval()
