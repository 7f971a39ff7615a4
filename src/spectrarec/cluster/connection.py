"""Starting a private local Ray, or joining a named cluster, and running tasks on it."""

import copy
import logging
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import islice
from typing import Any, Self

from spectrarec.environment import environment
from spectrarec.errors import ClusterError, InputError, SpectrarecError, import_extra
from spectrarec.threads import POOL_VARIABLES, thread_limit

LOOPBACK = next((name for _, name in socket.if_nameindex() if name in ("lo", "lo0")), None)
# Ray Data reads this at each job, and would otherwise ask a Prometheus for figures to report.
PRIVATE_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0"}
# Ray's processes inherit these from the moment that it starts.
LOCAL_ENVIRONMENT = {
    **PRIVATE_ENVIRONMENT,
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this binds to loopback
    **({"GLOO_SOCKET_IFNAME": LOOPBACK, "NCCL_SOCKET_IFNAME": LOOPBACK} if LOOPBACK else {}),
    # Even with statistics off, Ray asks the cloud metadata addresses which cloud it is in.
    # A proxy without a host makes those requests fail before they open a socket.
    **dict.fromkeys(("http_proxy", "HTTP_PROXY"), "http://"),
    **dict.fromkeys(("no_proxy", "NO_PROXY"), ""),
}
RETRIES = 3  # of a task whose worker is lost
_SECONDS_TO_GROW = 300  # that a cluster is given to find room for the workers


class Cluster:
    """Use as `with Cluster(4) as cluster:`. Without an address, Ray is started just for this."""

    def __init__(
        self, workers: int = 2, address: str | None = None, threads: int | None = None
    ) -> None:
        if workers < 1:
            raise InputError(f"workers must be at least 1, not {workers}.")
        self.workers, self.address = workers, address
        self.threads = threads or (
            1 if address else max((os.process_cpu_count() or 1) // workers, 1)
        )

    def __enter__(self) -> Self:
        local = LOCAL_ENVIRONMENT | dict.fromkeys(POOL_VARIABLES, str(self.threads))
        with ExitStack() as stack:
            stack.enter_context(environment(PRIVATE_ENVIRONMENT))
            with environment({} if self.address else local):
                self._connect()
            stack.callback(self.ray.shutdown)
            if self.address:
                self.require_room()
            self._open = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def _connect(self) -> None:
        self.ray = ray = import_extra("ray", "cluster")
        if ray.is_initialized():
            raise InputError("This process is connected to Ray already. Call ray.shutdown().")
        settings: dict[str, Any] = {"address": self.address}
        if not self.address:
            if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
                raise InputError(
                    "Ray was imported earlier, and would now listen beyond loopback. "
                    "Open the Cluster before anything imports ray."
                )
            # The address "local" ignores RAY_ADDRESS and any Ray that is running here.
            cpus = self.workers * self.threads
            settings = {"address": "local", "num_cpus": cpus, "include_dashboard": False}
        try:
            ray.init(**settings, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError) as error:
            raise InputError(f"Ray cannot be reached at {settings['address']}: {error}") from None

    def require_room(self, gpus: int = 0, seconds: float = _SECONDS_TO_GROW) -> None:
        """Ray itself would wait for ever on a cluster that is too small."""
        util = self.ray.util
        group = util.placement_group([{"CPU": self.threads, "GPU": gpus}] * self.workers)
        try:
            if not group.wait(seconds):
                raise ClusterError(
                    f"In {seconds:g} s the cluster found no room for {self.workers} workers with "
                    f"{self.threads} CPUs{' and a GPU' * gpus} each. Give fewer --workers or "
                    "--threads."
                )
        finally:
            util.remove_placement_group(group)

    def __call__(
        self,
        work: Callable[[Any, Any], Any],
        shared: Any,
        tasks: Sequence[Any],
        gpus: int = 0,
        retries: int = RETRIES,
    ) -> Iterator[tuple[int, Any]]:
        """Run `work(shared, task)` for each task, and yield each index and result when ready.

        `shared` is sent once. Ray runs a task again if its worker is lost.
        """
        ray, stored = self.ray, self.ray.put((work, shared))
        remote = _remote(ray).options(num_cpus=self.threads, num_gpus=gpus, max_retries=retries)
        waiting = iter(enumerate(tasks))
        running: dict[Any, int] = {}

        def start(count: int) -> None:
            for index, task in islice(waiting, count):
                running[remote.remote(stored, task, self.threads, gpus)] = index

        try:
            start(self.workers)
            while running:
                (ready,), _ = ray.wait(list(running))
                index = running.pop(ready)
                start(1)  # before the caller works on this result
                with self.explaining_losses():
                    result = ray.get(ready)
                if isinstance(result, SpectrarecError):
                    raise result
                yield index, result
        finally:
            for left in running if ray.is_initialized() else ():
                ray.cancel(left, force=True)

    def in_order(
        self, work: Callable[[Any, Any], Any], shared: Any, tasks: Sequence[Any], gpus: int = 0
    ) -> Iterator[Any]:
        """Only the results, so that nothing depends on which worker was quicker."""
        early, due = {}, 0
        for index, result in self(work, shared, tasks, gpus):
            early[index] = result
            while due in early:
                yield early.pop(due)
                due += 1

    @contextmanager
    def explaining_losses(self) -> Iterator[None]:
        errors = self.ray.exceptions
        try:
            yield
        except (errors.WorkerCrashedError, errors.OutOfMemoryError, errors.NodeDiedError) as error:
            raise ClusterError(
                f"A worker was lost again and again ({type(error).__name__}). If it ran out of "
                "memory, give more --shards or fewer --workers."
            ) from None

    def gpus_per_worker(self, device: str) -> int:
        """Ray also counts Apple's GPUs, and cards that this torch cannot use, so one is tried."""
        usable = (
            device != "cpu"
            and self.ray.cluster_resources().get("GPU", 0) >= self.workers
            and all(found for _, found in self(_has_cuda, None, [None], gpus=1))
        )
        if device == "cuda" and not usable:
            raise InputError(
                f"The device cuda needs a CUDA GPU for each of the {self.workers} workers."
            )
        return int(usable)


@cache
def _remote(ray: Any) -> Any:
    return ray.remote(_run_task)


def _run_task(
    job: tuple[Callable[[Any, Any], Any], Any], task: Any, threads: int, gpus: int
) -> Any:
    # Ray hands arrays over read-only, and the compiled loops are typed for writable ones.
    work, given = job[0], copy.deepcopy((job[1], task))
    try:
        # Ray leaves all GPUs visible to a worker that was given none.
        with environment({} if gpus else {"CUDA_VISIBLE_DEVICES": ""}), thread_limit(threads):
            return work(*given)
    except SpectrarecError as error:  # returned, so that Ray does not wrap it in a traceback
        return error


def _has_cuda(*_: None) -> bool:
    import torch

    return torch.cuda.is_available()
