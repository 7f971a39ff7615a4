"""One model trained by several workers, through the same loop, with Ray Train."""

import json
import secrets
import shutil
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from torch import distributed

from spectrarec import errors
from spectrarec.cluster.connection import Cluster, writable
from spectrarec.data.events import EventLog
from spectrarec.models.base import Recommender
from spectrarec.models.registry import load
from spectrarec.storage.atomic import write_bytes
from spectrarec.training.process_group import ProcessGroup

_MOST_FAILURES = 3
_PATIENCE = timedelta(minutes=30)  # for the slowest worker to reach an exchange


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

    The `settings` are those of `fit`. When a worker is lost, Ray starts the group again, and it
    goes on from the last finished epoch.
    """
    from ray.train import FailureConfig, RunConfig, ScalingConfig
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    model.require_usable(log)
    if not resume:
        for earlier in checkpoints.glob("inputs-*"):
            shutil.rmtree(earlier)
    # Ray would resume an earlier run of the same name.
    scratch = (checkpoints / f"ray-{secrets.token_hex(6)}").resolve()
    scratch.mkdir(parents=True)
    settings |= {"device": device, "threads": cluster.threads, "resume": True}
    job = {
        "inputs": cluster.ray.put((model, log, valid)),
        "scratch": scratch,
        "settings": settings | {"checkpoints": scratch.parent},
    }
    resources = {"CPU": cluster.threads, "GPU": cluster.gpus_per_worker(device)}
    scaling = ScalingConfig(
        num_workers=cluster.workers, use_gpu=bool(resources["GPU"]), resources_per_worker=resources
    )
    failures = FailureConfig(max_failures=_MOST_FAILURES)
    run = RunConfig(name="run", storage_path=str(scratch), failure_config=failures)
    try:
        DataParallelTrainer(
            _work, train_loop_config=job, scaling_config=scaling, run_config=run
        ).fit()
        if (scratch / "error.json").exists():
            kind, message = json.loads((scratch / "error.json").read_bytes())
            raise getattr(errors, kind)(message)
        return load(scratch / "model", "cpu")
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _work(job: dict[str, Any]) -> None:
    import ray.train
    from ray.train.collective import broadcast_from_rank_zero

    context, scratch = ray.train.get_context(), job["scratch"]
    group = ProcessGroup(context.get_world_rank(), context.get_world_size())
    # Workers meet through a file, because torch's TCP store listens on every interface.
    meeting = scratch / f"meeting-{broadcast_from_rank_zero(secrets.token_hex(6))}"
    backend = "gloo"
    if ray.get_gpu_ids():
        torch.cuda.set_device(context.get_local_rank())
        backend = "cpu:gloo,cuda:nccl"
    store = distributed.FileStore(str(meeting), group.size)  # type: ignore[attr-defined]
    distributed.init_process_group(
        backend, store=store, rank=group.rank, world_size=group.size, timeout=_PATIENCE
    )
    try:
        model, log, valid = writable(ray.get(job["inputs"]))
        model.fit(log, valid, group=group, **job["settings"])
        if group.rank == 0:
            model.save(scratch / "model")
    except errors.SpectrarecError as error:  # every worker meets it, and a retry would too
        write_bytes(scratch / "error.json", json.dumps([type(error).__name__, str(error)]).encode())
    finally:
        distributed.destroy_process_group()
