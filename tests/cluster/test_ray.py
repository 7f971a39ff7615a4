import ipaddress
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest
import torch
from polars.testing import assert_frame_equal

import spectrarec as sr
from spectrarec.cluster.connection import LOCAL_ENVIRONMENT, Cluster, environment
from spectrarec.cluster.fitting import fit_together
from spectrarec.cluster.lists import write_lists
from spectrarec.errors import InputError, NumericalError
from spectrarec.evaluation.heldout import HeldOut
from spectrarec.models.lists import request_for
from spectrarec.training.process_group import ProcessGroup
from tests.support import QUICK, Fixed, log_of, quick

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


@pytest.fixture(scope="module")
def cluster():
    # The workers import this file's helpers. The address is a decoy, which must not be joined.
    given = {"PYTHONPATH": str(Path(__file__).parents[2]), "RAY_ADDRESS": "127.0.0.1:1"}
    with environment(given), Cluster(2, threads=1) as started:
        yield started


def exposed_sockets():
    def is_loopback(address):
        ip = ipaddress.ip_address(address.ip)
        return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback

    ours = {process.pid for process in [psutil.Process(), *psutil.Process().children(True)]}
    sockets = [each for each in psutil.net_connections() if each.pid in ours and each.laddr]
    assert len(sockets) > 5
    return [each for each in sockets if not is_loopback(each.laddr)]


@slow
@pytest.mark.parametrize("name", ["hybrid", "spectramb"])
def test_sharded_lists_equal_those_of_one_process(cluster, trained, name, tmp_path):
    model, events = trained(name), [{"user_id": "guest", "item_id": "tea-3", "behavior": "cart"}]
    asked = request_for(model.log, k=5, events=events, deny=["tea-1"], explain=True)
    write_lists(cluster, model, *asked, tmp_path / "lists.parquet")
    expected = model.recommend(k=5, events=events, deny=["tea-1"], explain=True)
    assert_frame_equal(pl.read_parquet(tmp_path / "lists.parquet"), expected, abs_tol=1e-4)
    assert [path.name for path in tmp_path.iterdir()] == ["lists.parquet"]


@slow
def test_comparisons_and_searches_equal_those_of_one_process(cluster, shop):
    def scores(**how):
        results = sr.compare(shop, ["recent", "lightgcn"], options={"epochs": 2}, seeds=2, **how)
        tuned = sr.tune(shop, "itemknn", trials=4, at_once=2, **how)
        return [row["ndcg@10"] for row in results.rows] + [t["score"] for t in tuned.trials]

    assert scores(executor=cluster) == pytest.approx(scores())


def measure_as_member(meeting, rank):
    store = torch.distributed.FileStore(meeting, 2)
    torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
    log = log_of("u z buy", "v z buy", "w z buy", "x a view", "x b view")
    held = HeldOut.of(log, log_of("u a buy", "v b buy", "w b buy"))
    figure = held.measure(Fixed(log, {"a": 1}), "hit_rate@1", ProcessGroup(rank, 2))
    torch.distributed.destroy_process_group()
    return figure


@slow
def test_a_metric_is_averaged_over_users_and_not_over_shards(cluster, tmp_path):
    figures = dict(cluster(measure_as_member, str(tmp_path / "meeting"), [0, 1]))
    assert figures == pytest.approx({0: 1 / 3, 1: 1 / 3})


@slow
@pytest.mark.parametrize("name", ["pdb4rec", "spectramb", "hybrid"])
def test_two_workers_reach_the_quality_of_one(cluster, trained, split, name, tmp_path):
    together = fit_together(cluster, quick(name), split.before_test, None, tmp_path)
    quality = [sr.evaluate(model, split.test)["ndcg@10"] for model in (together, trained(name))]
    assert quality[0] == pytest.approx(quality[1], abs=0.04)
    assert together.curve[0].loss == pytest.approx(trained(name).curve[0].loss, rel=0.05)


class Mortal(sr.SASRec):
    """Its second worker is killed once, after the second epoch."""

    def fit(self, *given, **how):
        notes, rank = Path(how["checkpoints"]), how["group"].rank

        def after(epoch):
            with (notes / f"epochs-{rank}").open("a") as file:
                file.write(f"{epoch.number} ")
            if rank == 1 and epoch.number == 3 and not (notes / "killed").exists():
                ours = psutil.Process().net_connections()
                listening = [each.laddr.ip for each in ours if each.status == "LISTEN"]
                (notes / "killed").write_text(" ".join(listening))
                os.kill(os.getpid(), signal.SIGKILL)

        return super().fit(*given, on_epoch=after, **how)


@slow
def test_a_killed_worker_is_recovered_from(cluster, split, tmp_path):
    options = QUICK["sasrec"] | {"epochs": 5, "patience": 5}
    recovered = fit_together(cluster, Mortal(**options), split.train, split.valid, tmp_path / "a")
    unbroken = fit_together(cluster, sr.SASRec(**options), split.train, split.valid, tmp_path / "b")
    epochs = np.array((tmp_path / "a" / "epochs-1").read_text().split(), int)
    assert np.bincount(epochs)[[1, 2, 4, 5]].tolist() == [1, 1, 1, 1]
    assert recovered.recommend().equals(unbroken.recommend())
    assert set((tmp_path / "a" / "killed").read_text().split()) <= {"127.0.0.1", "::ffff:127.0.0.1"}


@slow
def test_a_users_mistake_comes_back_as_itself(cluster, shop, tmp_path):
    with pytest.raises(NumericalError, match="diverged"):
        fit_together(cluster, quick("lightgcn", learning_rate=1e30), shop, None, tmp_path)
    with pytest.raises(InputError, match="no CUDA GPU"):
        sr.compare(shop, ["popular"], device="cuda", executor=cluster)


@slow
def test_a_local_ray_stays_on_loopback(cluster):
    assert exposed_sockets() == []
