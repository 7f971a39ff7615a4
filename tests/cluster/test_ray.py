import os
import signal
import socket
import subprocess
import sys

import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

import spectrarec as sr
from spectrarec.cluster.connection import LOCAL_ENVIRONMENT
from spectrarec.cluster.lists import tables_from
from spectrarec.environment import environment
from spectrarec.errors import ClusterError, InputError
from spectrarec.models.tables import request_for
from tests.cluster.conftest import exposed_sockets

slow = pytest.mark.slow


def test_ray_cannot_ask_the_cloud_metadata_addresses(monkeypatch):
    """Sockets are replaced, so nothing is sent even if this fails."""
    attempts = []

    def refuse(address, *_, **__):
        attempts.append(address)
        raise OSError

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: refuse(address))
    with environment(LOCAL_ENVIRONMENT):
        from ray._common.usage.usage_lib import get_cloud_from_metadata_requests

        assert get_cloud_from_metadata_requests() == "unknown"
    assert attempts == []


def test_nothing_imports_ray_unasked():
    check = "import sys, spectrarec.cli.main, spectrarec as sr; sr.Hybrid, sr.compare"
    subprocess.run([sys.executable, "-c", check + "; assert 'ray' not in sys.modules"], check=True)


@slow
@pytest.mark.parametrize("name", ["hybrid", "spectramb"])
def test_sharded_lists_equal_those_of_one_process(cluster, trained, name):
    model, events = trained(name), [{"user_id": "guest", "item_id": "tea-3", "behavior": "cart"}]
    asked = request_for(model.log, k=5, events=events, deny=["tea-1"], explain=True)
    expected = model.recommend(k=5, events=events, deny=["tea-1"], explain=True)
    assert_frame_equal(pl.concat(tables_from(cluster, model, *asked)), expected, abs_tol=1e-4)


@slow
def test_comparisons_and_searches_equal_those_of_one_process(cluster, shop):
    def scores(**how):
        results = sr.compare(shop, ["recent", "lightgcn"], options={"epochs": 2}, seeds=2, **how)
        tuned = sr.tune(shop, "itemknn", trials=4, at_once=2, **how)
        return [row["ndcg@10"] for row in results.rows] + [t["score"] for t in tuned.trials]

    assert scores(executor=cluster) == pytest.approx(scores())


@slow
def test_a_missing_gpu_is_named(cluster):
    if not torch.cuda.is_available():
        with pytest.raises(InputError, match="needs a CUDA GPU for each of the 2 workers"):
            cluster.gpus_per_worker("cuda")
    assert cluster.gpus_per_worker("cpu") == 0


def visible_gpus(*_):
    return os.environ["CUDA_VISIBLE_DEVICES"]


@slow
def test_a_worker_that_was_given_no_gpu_sees_none(cluster):
    assert [*cluster.in_order(visible_gpus, None, [0])] == [""]


@slow
def test_a_cluster_that_is_too_small_is_refused(cluster, monkeypatch):
    cluster.require_room(seconds=60)
    monkeypatch.setattr(cluster, "workers", 3)
    with pytest.raises(ClusterError, match="no room for 3 workers"):
        cluster.require_room(seconds=1)


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


@slow
def test_a_task_that_always_loses_its_worker_ends_the_job(cluster):
    with pytest.raises(ClusterError, match="lost again and again"):
        dict(cluster(die, None, [0], retries=1))


@slow
def test_a_local_ray_stays_on_loopback(cluster):
    assert exposed_sockets() == []
