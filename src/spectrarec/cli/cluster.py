"""The `--workers` and `--ray-address` options."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spectrarec.cli.output import tell
from spectrarec.errors import InputError

if TYPE_CHECKING:
    from spectrarec.cluster.connection import Cluster
    from spectrarec.cluster.workers import ShardWorkers


@contextmanager
def cluster_if_asked(
    workers: int | None, address: str | None, threads: int | None
) -> Iterator[Cluster | None]:
    if workers is None:
        if address:
            raise InputError(
                "--ray-address needs --workers, to say how many of its workers to use."
            )
        yield None
        return
    from spectrarec.cluster.connection import Cluster

    with Cluster(workers, address, threads) as cluster:
        yield cluster


@contextmanager
def workers_if_asked(
    cluster: Cluster | None, folder: Path, shards: int | None
) -> Iterator[ShardWorkers | None]:
    """For the log of the model in `folder`."""
    if cluster is None:
        if shards:
            raise InputError("--shards divides the default model's log among --workers.")
        yield None
        return
    from spectrarec.cluster.workers import shard_workers
    from spectrarec.storage.folder import CHECKPOINTS

    with shard_workers(cluster, folder / CHECKPOINTS, shards) as workers:
        yield workers


def nothing_to_share(name: str) -> None:
    tell(f"Note: the {name} model has nothing to share among workers, so one machine does it all.")


def executor_of(cluster: Cluster | None, device: str) -> dict[str, Any]:
    """The keyword that sends the runs of a comparison, a study or a search to the cluster."""
    return (
        {}
        if cluster is None
        else {"executor": partial(cluster, gpus=cluster.gpus_per_worker(device))}
    )
