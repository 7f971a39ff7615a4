"""A second process that compiles the loops which training needs last, while the first starts.

Numba compiles on one core, and finds this process's work in its cache.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from spectrarec.threads import thread_count


@contextmanager
def compiling_ahead() -> Iterator[None]:
    if thread_count() == 1:
        yield
        return
    quiet = subprocess.DEVNULL  # if it fails, the first process compiles for itself
    with subprocess.Popen([sys.executable, "-m", __name__], stdout=quiet, stderr=quiet) as helper:
        try:
            yield
        finally:
            helper.terminate()


def run_the_loops() -> None:
    import numpy as np

    from spectrarec.data.demo_shop import demo_shop
    from spectrarec.models.registry import create
    from spectrarec.pipeline.context import Context
    from spectrarec.pipeline.features import compute_features
    from spectrarec.pipeline.lists import ItemLists
    from spectrarec.pipeline.ranker import Ranker, Weights
    from spectrarec.pipeline.request import Request

    log, items = demo_shop(20, 60).net, ItemLists.one(np.arange(3))
    context = Context.of(log, Request.of(log, np.arange(1)))
    for name in ("recent", "buy-again", "content"):
        (source := create(name)).index(log)
        compute_features([source], context, items)
    shapes = (1, 1, (1, 2), (1, 2), 1, 1, (1, 3), (1, 1), 1, 1, 1)
    weights = Weights(*(np.zeros(shape, np.float32) for shape in shapes))
    Ranker((), weights).score(items, np.zeros((1, 3), np.float32))
    model = create("cobought").fit(log)
    model.recommend(explain=True)
    model.together(log.items.text[:1], explain=True)
    model.similar(log.items.text[:1])


if __name__ == "__main__":
    run_the_loops()
