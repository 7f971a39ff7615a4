"""What all models that are trained by gradient descent share."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Generic, TypeVar

from torch import Tensor, nn

from spectrarec.data.events import EventLog
from spectrarec.data.splits import cut_for_validation
from spectrarec.evaluation.heldout import HeldOut
from spectrarec.models.vectors import VectorRecommender
from spectrarec.models.verdict import FEWEST_USERS, beside_simple_rules
from spectrarec.training.loop import Objective, best_epoch, train
from spectrarec.training.options import TrainingOptions
from spectrarec.training.run import Run

Config = TypeVar("Config", bound=TrainingOptions)
Network = TypeVar("Network", bound=nn.Module)

_EPOCHS_WITHOUT_VALIDATION = 20
_ABSORBING_SHARE = 0.15  # of the epochs up to the best one
_NETWORK = "network."


class NeuralRecommender(VectorRecommender[Config], Generic[Config, Network]):
    network: Network

    @abstractmethod
    def build(self, log: EventLog) -> Network:
        """A new, untrained network."""

    @abstractmethod
    def objective(self) -> Objective:
        """Batches and a loss over `self.log`."""

    @abstractmethod
    def refresh(self) -> None:
        """Recompute what scoring keeps from the network's weights."""

    def pretrain(self, run: Run) -> None:
        """A stage before the main one, for a model that has it."""

    def learn(self, log: EventLog, valid: HeldOut | None, run: Run) -> None:
        if valid is not None:
            self.train_anew(log, valid, run)
            self.validation = beside_simple_rules(self, self._sampled(valid, run))
            return
        cut = cut_for_validation(log, run.rng("validation"), self.options.validation_users)
        held = HeldOut.of(cut.visible, cut.hidden)
        if len(held) < FEWEST_USERS:
            self.train_anew(log, None, run)
        else:
            self.learn(cut.visible, held, run)
            self.absorb(log, run)

    def train_anew(self, log: EventLog, valid: HeldOut | None, run: Run) -> None:
        run.seed_torch("weights")
        self.device = run.device
        self.network = self.build(log).to(run.device).eval()
        self.pretrain(run)
        self.observe(log)

        def validate() -> float:
            assert valid is not None
            self.refresh()
            return self._sampled(valid, run).measure(self, self.options.monitor, run.team)

        options = self.options
        if valid is None:
            options = options.model_copy(
                update={"epochs": min(options.epochs, _EPOCHS_WITHOUT_VALIDATION)}
            )
        check = None if valid is None else validate
        self.curve = train(self.objective(), options, run, check, options.monitor)
        self.refresh()

    def absorb(self, log: EventLog, run: Run) -> None:
        """A few more epochs on the whole log cost far less than training again."""
        self.observe(log)
        epochs = math.ceil(_ABSORBING_SHARE * best_epoch(self.curve))
        options = self.options.model_copy(update={"epochs": epochs})
        self.curve = self.curve + train(self.objective(), options, run.within("on all events"))
        self.refresh()

    def _sampled(self, valid: HeldOut, run: Run) -> HeldOut:
        return valid.sample(self.options.validation_users, run.rng("validation"))

    def state(self) -> dict[str, Tensor]:
        return {_NETWORK + name: tensor for name, tensor in self.network.state_dict().items()}

    def restore_network(self, network: Network, state: Mapping[str, Tensor]) -> None:
        network.load_state_dict(part_of(state, _NETWORK))
        self.network = network.to(self.device).eval()


def part_of(state: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): t for name, t in state.items() if name.startswith(prefix)}
