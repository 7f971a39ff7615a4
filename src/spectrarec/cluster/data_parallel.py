"""A sequential model trained by several workers, each of which takes its share of every batch."""

import copy
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn

from spectrarec.arrays import Ints
from spectrarec.cluster.connection import LOOPBACK, RETRIES, Cluster
from spectrarec.cluster.workers import scratch_folder
from spectrarec.data.events import EventLog
from spectrarec.errors import ClusterError
from spectrarec.evaluation.heldout import HeldOut
from spectrarec.models.base import Recommender
from spectrarec.models.registry import model_class
from spectrarec.storage.saved import SavedModel
from spectrarec.training.loop import Objective

_PATIENCE = timedelta(minutes=30)  # for the slowest worker to reach an exchange


@dataclass(frozen=True)
class _Job:
    model: Recommender[Any]
    log: EventLog
    valid: EventLog | None
    settings: dict[str, Any]
    checkpoints: Path
    meeting: Path
    size: int


def fit_together(
    cluster: Cluster,
    model: Recommender[Any],
    log: EventLog,
    valid: EventLog | None,
    checkpoints: Path,
    *,
    device: str = "auto",
    resume: bool = False,
    **settings: Any,
) -> Recommender[Any]:
    """Returns the trained model. Every node must see the folder `checkpoints` at the same path.

    The `settings` are those of `fit`. When a worker is lost, all start again from the last
    finished epoch.
    """
    model.require_usable(log)
    if not (cluster.address or LOOPBACK):
        raise ClusterError("There is no loopback interface here that local workers could meet on.")
    for earlier in () if resume else checkpoints.glob("inputs-*"):
        shutil.rmtree(earlier)
    gpus = cluster.gpus_per_worker(device)
    settings["device"] = "cuda" if gpus else "cpu"
    with scratch_folder(cluster, checkpoints) as scratch:
        for left in range(RETRIES, -1, -1):
            cluster.require_room(gpus)
            meeting = scratch / secrets.token_hex(6)
            job = _Job(model, log, valid, settings, scratch.parent, meeting, cluster.workers)
            try:
                saved = dict(cluster(_work, job, range(cluster.workers), gpus, retries=0))[0]
                break
            except ClusterError:
                if not left:
                    raise
    return model_class(model.name).from_saved(copy.deepcopy(saved), "cpu")


def _work(job: _Job, rank: int) -> SavedModel | None:
    class Member(type(job.model)):  # type: ignore[misc]
        def objective(self) -> Objective:
            return SharedObjective(super().objective())

        def measure(self, valid: HeldOut) -> float:
            return shared_mean(super().measure, valid)

    model = job.model
    model.__class__ = Member
    with tempfile.TemporaryDirectory() as own:
        # All go on from the epoch that the first has reached, and only it writes there.
        for folder in job.checkpoints.glob("inputs-*") if rank else ():
            shutil.copytree(folder, Path(own) / folder.name)
        with process_group(job.meeting, rank, job.size, job.settings["device"]):
            checkpoints = Path(own) if rank else job.checkpoints
            model.fit(job.log, job.valid, checkpoints=checkpoints, resume=True, **job.settings)
    return None if rank else model.to_saved()


@contextmanager
def process_group(meeting: Path, rank: int, size: int, device: str) -> Iterator[None]:
    """Each worker sees only its own GPU, so that is the current one already."""
    # Workers meet through a file, because torch's TCP store listens on every interface.
    store = distributed.FileStore(str(meeting), size)  # type: ignore[attr-defined]
    backend = "cpu:gloo,cuda:nccl" if device == "cuda" else "gloo"
    distributed.init_process_group(
        backend, store=store, rank=rank, world_size=size, timeout=_PATIENCE
    )
    try:
        yield
    finally:
        distributed.destroy_process_group()


class SharedObjective:
    def __init__(self, whole: Objective) -> None:
        self.whole, self.warm_up_epochs = whole, whole.warm_up_epochs

    @property
    def network(self) -> nn.Module:
        return self.whole.network

    def batches(self, rng: np.random.Generator) -> Sequence[Ints]:
        return self.whole.batches(rng)

    def loss(self, batch: Ints, rng: np.random.Generator) -> Tensor:
        """It leaves the whole batch's gradients in the weights, so `backward` adds nothing."""
        rank, size = distributed.get_rank(), distributed.get_world_size()
        # A batch smaller than the group is repeated, since every worker must step.
        own, weights = batch[rank % len(batch) :: size], [*self.network.parameters()]
        loss = self.whole.loss(own, rng) * (len(own) / max(len(batch), size))
        gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
        flat = _summed(torch.cat([*(each.flatten() for each in gradients), loss.detach()[None]]))
        for weight, part in zip(
            weights, flat[:-1].split([w.numel() for w in weights]), strict=True
        ):
            weight.grad = part.view_as(weight)
        return flat[-1].clone().requires_grad_()


def shared_mean(measure: Callable[[HeldOut], float], valid: HeldOut) -> float:
    """Each worker measures some of the users, and all get the same mean over all of them."""
    rank, size = distributed.get_rank(), distributed.get_world_size()
    own = valid.take(np.arange(len(valid)) % size == rank)
    total = torch.tensor(measure(own) * len(own) if len(own) else 0, dtype=torch.float64)
    return float(_summed(total)) / len(valid)


def _summed(values: Tensor) -> Tensor:
    try:
        distributed.all_reduce(values)
    except RuntimeError as error:
        raise ClusterError(f"The workers lost touch again and again: {error}") from None
    return values
