"""Sequential models, trained by two workers."""

import os
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

import spectrarec as sr
from spectrarec.cluster.data_parallel import fit_together, process_group, shared_mean
from spectrarec.errors import NumericalError
from spectrarec.evaluation.heldout import HeldOut
from tests.support import QUICK, Fixed, log_of, quick

pytestmark = pytest.mark.slow


def measure_as_member(meeting, rank):
    log = log_of("u z buy", "v z buy", "w z buy", "x a view", "x b view")
    held = HeldOut.of(log, log_of("u a buy", "v b buy", "w b buy"))
    with process_group(meeting, rank, 2, "cpu"):
        return shared_mean(lambda own: own.measure(Fixed(log, {"a": 1}), "hit_rate@1"), held)


def test_a_metric_is_averaged_over_users_and_not_over_workers(cluster, tmp_path):
    figures = dict(cluster(measure_as_member, tmp_path / "meeting", [0, 1]))
    assert figures == pytest.approx({0: 1 / 3, 1: 1 / 3})


@pytest.mark.parametrize("name", ["pdb4rec", "sasrec"])
def test_two_workers_reach_the_quality_of_one(cluster, trained, split, name, tmp_path):
    together = fit_together(cluster, quick(name), split.before_test, None, tmp_path)
    quality = [sr.evaluate(model, split.test)["ndcg@10"] for model in (together, trained(name))]
    assert quality[0] == pytest.approx(quality[1], abs=0.04)
    assert together.curve[0].loss == pytest.approx(trained(name).curve[0].loss, rel=0.05)


class Mortal(sr.SASRec):
    """Its second worker is killed once, after the third epoch."""

    notes: Path

    def fit(self, *given, **how):
        notes, rank = self.notes, torch.distributed.get_rank()

        def after(epoch):
            with (notes / f"epochs-{rank}").open("a") as file:
                file.write(f"{epoch.number} ")
            if rank == 1 and epoch.number == 3 and not (notes / "killed").exists():
                ours = psutil.Process().net_connections()
                listening = [each.laddr.ip for each in ours if each.status == "LISTEN"]
                (notes / "killed").write_text(" ".join(listening))
                os.kill(os.getpid(), signal.SIGKILL)

        return super().fit(*given, on_epoch=after, **how)


def test_a_killed_worker_is_recovered_from(cluster, split, tmp_path):
    options = QUICK["sasrec"] | {"epochs": 5, "patience": 5}
    (mortal := Mortal(**options)).notes = tmp_path
    recovered = fit_together(cluster, mortal, split.train, split.valid, tmp_path / "a")
    unbroken = fit_together(cluster, sr.SASRec(**options), split.train, split.valid, tmp_path / "b")
    epochs = np.array((tmp_path / "epochs-1").read_text().split(), int)
    assert np.bincount(epochs)[[1, 2, 4, 5]].tolist() == [1, 1, 1, 1]
    assert recovered.recommend().equals(unbroken.recommend())
    addresses = set((tmp_path / "killed").read_text().split())
    assert set() < addresses <= {"127.0.0.1", "::ffff:127.0.0.1"}


def test_a_users_mistake_comes_back_as_itself(cluster, shop, tmp_path):
    with pytest.raises(NumericalError, match="diverged"):
        fit_together(cluster, quick("sasrec", learning_rate=1e30), shop, None, tmp_path)
