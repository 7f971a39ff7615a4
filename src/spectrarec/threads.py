"""One limit for the thread pools of every library."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from spectrarec.errors import InputError

POOL_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "POLARS_MAX_THREADS",
)
_thread = threading.local()


def limit_new_pools(count: int) -> None:
    """Size the pools of libraries not yet imported. Polars can be limited in no other way."""
    os.environ.update(dict.fromkeys(POOL_VARIABLES, str(count)))


def thread_count() -> int:
    """The limit in force; or else OMP_NUM_THREADS; or else the cores that we may run on."""
    if limit := getattr(_thread, "limit", None):
        return int(limit)
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
        return int(asked)
    return os.process_cpu_count() or 1


@contextmanager
def thread_limit(count: int | None) -> Iterator[None]:
    """Hold BLAS, our own pools and, if imported, torch to `count` threads. None sets no limit."""
    if count is None:
        yield
        return
    if count < 1:
        raise InputError(f"threads must be at least 1, not {count}.")
    torch = sys.modules.get("torch")
    own_before, torch_before = getattr(_thread, "limit", None), torch and torch.get_num_threads()
    with _library_pools(len(sys.modules)).limit(limits=count):
        _limit_this_thread(count)
        try:
            yield
        finally:
            _thread.limit = own_before
            if torch:
                torch.set_num_threads(torch_before)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Unlike `thread_limit`, it leaves torch alone, which another thread may be using."""
    with _library_pools(len(sys.modules)).limit(limits=1, user_api="blas"):
        yield


def parallel_map[Task, Result](
    work: Callable[[Task], Result], tasks: Iterable[Task]
) -> list[Result]:
    """Map in order, on `thread_count()` threads. For work that releases the GIL."""
    tasks = list(tasks)
    if len(tasks) <= 1 or (workers := min(thread_count(), len(tasks))) == 1:
        return [work(task) for task in tasks]
    with thread_limit(1):  # each worker takes one core, so that pools do not nest
        pool = ThreadPoolExecutor(workers, initializer=_limit_this_thread, initargs=(1,))
        try:
            return list(pool.map(work, tasks))
        finally:
            pool.shutdown(cancel_futures=True)


def meanwhile[Result](work: Callable[[], Result]) -> Callable[[], Result]:
    """Start work that mostly waits, on a thread of its own. The function returned awaits it."""
    future: Future[Result] = Future()

    def run() -> None:
        _thread.limit = 1
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()  # so that Ctrl-C need not wait for it
    return future.result


def in_background[Result](items: Iterable[Result]) -> Iterator[Result]:
    """The same items, each made on another thread while the caller works on the one before."""
    if thread_count() == 1:
        yield from items
        return
    source, end = iter(items), object()
    with ThreadPoolExecutor(1) as pool:
        coming: Any = pool.submit(next, source, end)
        while (item := coming.result()) is not end:
            coming = pool.submit(next, source, end)
            yield item


def _limit_this_thread(count: int) -> None:
    _thread.limit = count
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)


@lru_cache(maxsize=1)
def _library_pools(_modules: int) -> Any:
    """Finding the pools takes milliseconds, so it is done again only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
