"""The one training loop. Model families differ in their batches and loss, never in this."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from spectrarec.arrays import Ints, prefixed
from spectrarec.errors import NumericalError
from spectrarec.training.checkpoint import restore_checkpoint, save_checkpoint
from spectrarec.training.optimizer import AveragedAdam
from spectrarec.training.options import LoopOptions
from spectrarec.training.progress import TrainingProgress
from spectrarec.training.run import Epoch, Run


class Objective(Protocol):
    """What a model family gives the loop."""

    @property
    def network(self) -> nn.Module: ...

    @property
    def warm_up_epochs(self) -> int:
        """Epochs that are never chosen as the best, unless there are no others."""

    def batches(self, rng: np.random.Generator) -> Sequence[Ints]:
        """One epoch, as the numbers of each batch's examples."""

    def loss(self, batch: Ints, rng: np.random.Generator, /) -> Tensor: ...


def train(
    objective: Objective,
    options: LoopOptions,
    run: Run,
    validate: Callable[[], float] | None = None,
    metric: str = "",
) -> list[Epoch]:
    """Train, and leave the network at its best epoch: the last one, if nothing validates."""
    network = objective.network
    optimizer = AveragedAdam(network, options)
    best = {name: tensor.clone() for name, tensor in network.state_dict().items()}

    def state() -> dict[str, Tensor]:
        groups = {"network": network.state_dict(), "best": best, "adam": optimizer.tensors()}
        return prefixed(groups)

    def stalled() -> bool:
        # Validation often dips while the learning rate still rises, so patience starts after that.
        rising = options.warm_up_steps * len(curve) // max(int(optimizer.steps[0]), 1)
        counted = curve[max(objective.warm_up_epochs, rising) :]
        scores = [epoch.validation for epoch in counted if epoch.validation is not None]
        earlier, latest = scores[: -options.patience], scores[-options.patience :]
        return bool(earlier) and max(latest) <= max(earlier) + options.tolerance

    curve = restore_checkpoint(run, state())
    with TrainingProgress(run, metric) as progress:
        while len(curve) < options.epochs and not stalled():
            number, started = len(curve) + 1, time.perf_counter()
            loss = _run_epoch(objective, optimizer, run, number, progress)
            seconds = time.perf_counter() - started
            with optimizer.averaged():
                score = validate() if validate else None
                curve.append(Epoch(run.stage, number, loss, seconds, score))
                if best_epoch(curve, objective.warm_up_epochs) == number:
                    for name, tensor in network.state_dict().items():
                        best[name].copy_(tensor)
            save_checkpoint(run, state(), curve)
            progress.finish(curve[-1])
            if run.on_epoch:
                run.on_epoch(curve[-1])
    network.load_state_dict(best)
    return curve


def best_epoch(curve: Sequence[Epoch], warm_up_epochs: int = 0) -> int:
    """The number of the first epoch with the best validation."""
    scored = [(e.validation, -e.number) for e in curve[warm_up_epochs:] if e.validation is not None]
    return -max(scored)[1] if scored else len(curve)


def _run_epoch(
    objective: Objective, optimizer: AveragedAdam, run: Run, number: int, progress: TrainingProgress
) -> float:
    rng = run.rng(number)
    run.seed_torch(number)
    batches = objective.batches(rng)
    total = torch.zeros((), device=run.device)  # summed where it is, so that no step waits for it
    objective.network.train()
    with torch.enable_grad():
        for done, batch in enumerate(batches):
            progress.step(number, done, len(batches))
            loss = objective.loss(batch, rng)
            loss.backward()
            optimizer.step((number - 1) * len(batches) + done + 1, len(batches))
            total += loss.detach()
    objective.network.eval()
    mean = total.item() / max(len(batches), 1)
    if not (math.isfinite(mean) and all(w.sum().isfinite() for w in optimizer.weights)):
        raise NumericalError(
            f"Training diverged in epoch {number} of {run.stage}: the loss or the weights are no "
            f"longer finite. Try a learning_rate below {optimizer.options.learning_rate:g}."
        )
    return mean
