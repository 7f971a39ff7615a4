"""Starting a private local Ray, or joining a named cluster, and running tasks on it."""

import copy
import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

from spectrarec.environment import environment
from spectrarec.errors import InputError, SpectrarecError, import_extra
from spectrarec.threads import thread_limit

# Ray's processes inherit these from the moment that it starts.
LOCAL_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this binds to loopback
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Even with statistics off, Ray asks the cloud metadata addresses which cloud it is in.
    # A proxy without a host makes those requests fail before they open a socket.
    **dict.fromkeys(("http_proxy", "HTTP_PROXY"), "http://"),
    **dict.fromkeys(("no_proxy", "NO_PROXY"), ""),
}


class Cluster:
    """Use as `with Cluster(4) as cluster:`. Without an address, Ray is started just for this."""

    def __init__(
        self, workers: int = 2, address: str | None = None, threads: int | None = None
    ) -> None:
        if workers < 1:
            raise InputError(f"workers must be at least 1, not {workers}.")
        self.workers, self.address = workers, address
        self.threads = threads or (1 if address else max((os.cpu_count() or 1) // workers, 1))

    def __enter__(self) -> Self:
        with environment({"RAY_USAGE_STATS_ENABLED": "0"} if self.address else LOCAL_ENVIRONMENT):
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
                raise InputError(
                    f"Ray cannot be reached at {settings['address']}: {error}"
                ) from None
        return self

    def __exit__(self, *_: object) -> None:
        self.ray.shutdown()

    def __call__(
        self, work: Callable[[Any, Any], Any], shared: Any, tasks: Sequence[Any], gpus: int = 0
    ) -> Iterator[tuple[int, Any]]:
        """Run `work(shared, task)` for each task, and yield each index and result when ready.

        `shared` is sent once. Ray runs a task again if its worker is lost.
        """
        ray, stored = self.ray, self.ray.put(shared)
        remote = ray.remote(num_cpus=self.threads, num_gpus=gpus)(_run_task)
        waiting = list(enumerate(tasks))[::-1]
        running: dict[Any, int] = {}
        while waiting or running:
            while waiting and len(running) < self.workers:
                index, task = waiting.pop()
                running[remote.remote(work, stored, task, self.threads)] = index
            (ready,), _ = ray.wait(list(running))
            result = ray.get(ready)
            if isinstance(result, SpectrarecError):
                raise result
            yield running.pop(ready), result

    def gpus_per_worker(self, device: str) -> int:
        available = self.ray.cluster_resources().get("GPU", 0) >= self.workers
        if device == "cuda" and not available:
            raise InputError(f"The device cuda needs a GPU for each of the {self.workers} workers.")
        return int(available and device != "cpu")


def writable(received: Any) -> Any:
    """Ray hands arrays over read-only, and the compiled loops are typed for writable ones."""
    return copy.deepcopy(received)


def _run_task(work: Callable[[Any, Any], Any], shared: Any, task: Any, threads: int) -> Any:
    try:
        with thread_limit(threads):
            return work(*writable((shared, task)))
    except SpectrarecError as error:  # returned, so that Ray does not wrap it in a traceback
        return error
