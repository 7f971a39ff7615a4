"""One limit for the thread pools of every library."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from spectrarec.errors import InputError

Task = TypeVar("Task")
Result = TypeVar("Result")

_POOL_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "POLARS_MAX_THREADS",
)


def limit_new_pools(count: int) -> None:
    """Size the pools of libraries not yet imported. Polars can be limited in no other way."""
    os.environ.update(dict.fromkeys(_POOL_VARIABLES, str(count)))


@contextmanager
def thread_limit(count: int | None) -> Iterator[None]:
    """Hold torch, BLAS, OpenMP and our own pools to `count` threads; None changes nothing."""
    if count is None:
        yield
        return
    if count < 1:
        raise InputError(f"threads must be at least 1, not {count}.")
    import torch
    from threadpoolctl import threadpool_limits

    before = torch.get_num_threads()
    with threadpool_limits(count):
        torch.set_num_threads(count)
        try:
            yield
        finally:
            torch.set_num_threads(before)


def parallel_map(work: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
    """Map in order, on as many threads as torch may use. For work that releases the GIL."""
    tasks = list(tasks)
    torch = sys.modules["torch"]
    workers = min(torch.get_num_threads(), len(tasks))
    if workers <= 1:
        return [work(task) for task in tasks]
    before = torch.get_num_threads()
    # Each worker takes one core, so that pools do not nest.
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,))
    try:
        return list(pool.map(work, tasks))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(before)
