"""The `--workers` and `--ray-address` options."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from spectrarec.errors import InputError

if TYPE_CHECKING:
    from spectrarec.cluster.connection import Cluster


@contextmanager
def cluster_if_asked(
    workers: int | None, address: str | None, threads: int | None
) -> "Iterator[Cluster | None]":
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


def executor_of(cluster: "Cluster | None", device: str) -> dict[str, Any]:
    """The keyword that sends the runs of a comparison, a study or a search to the cluster."""
    return (
        {}
        if cluster is None
        else {"executor": partial(cluster, gpus=cluster.gpus_per_worker(device))}
    )
