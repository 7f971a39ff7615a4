import threading

import torch
from threadpoolctl import threadpool_info

from spectrarec.threads import parallel_map, thread_limit
from tests.support import quick


def test_one_thread_holds_every_pool_during_training(shop):
    seen = []

    def note(_):
        seen.append({torch.get_num_threads(), *(p["num_threads"] for p in threadpool_info())})

    with thread_limit(2):
        quick("spectramb", epochs=1).fit(shop, threads=1, on_epoch=note)
        assert torch.get_num_threads() == 2
    assert seen
    assert all(sizes == {1} for sizes in seen)


def test_our_own_pool_follows_the_limit():
    with thread_limit(1):
        assert set(parallel_map(lambda _: threading.get_ident(), range(8))) == {
            threading.get_ident()
        }
    with thread_limit(2):
        assert parallel_map(lambda n: n * n, range(8)) == [n * n for n in range(8)]
        assert torch.get_num_threads() == 2
