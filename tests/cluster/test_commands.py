"""`--workers`, through the command. Each starts a Ray of its own."""

import signal
import subprocess
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import spectrarec as sr

WORKERS = "--workers", 2, "--threads", 1
COMMAND = sys.executable, "-m", "spectrarec"


def run(*arguments):
    command = [*map(str, (*COMMAND, *arguments))]
    return subprocess.run(command, check=True, stderr=subprocess.PIPE, text=True).stderr


def test_a_model_with_nothing_to_share_trains_on_one_machine(cli, shop):
    shop.to_frame().write_csv("events.csv")
    trained = cli("train", "events.csv", "--out", "m", "--model", "itemknn", *WORKERS)
    assert "nothing to share" in trained.err
    assert sr.load("m").name == "itemknn"


@pytest.mark.slow
def test_the_daily_routine(shop, tmp_path):
    events, model = shop.to_frame().sort("timestamp"), tmp_path / "model"
    events[:-300].write_csv(old := tmp_path / "old.csv")
    events[-300:].write_csv(new := tmp_path / "new.csv")
    told = run("train", old, "--out", model, "--set", "preset=fast", "--shards", 3, *WORKERS)
    assert "this machine reads all" not in told
    run("update", model, new, *WORKERS)
    run("recommend", model, "--out", lists := tmp_path / "lists.parquet", *WORKERS)
    loaded = sr.load(model)
    assert_frame_equal(loaded.events.to_frame(), events, check_row_order=False)
    assert_frame_equal(pl.read_parquet(lists), loaded.recommend(), abs_tol=1e-4)
    assert not [path for path in model.iterdir() if path.is_dir()]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hybrid", "sasrec"])
def test_ctrl_c_fails_the_command_and_leaves_no_events_behind(shop, tmp_path, name):
    shop.to_frame().write_csv(events := tmp_path / "events.csv")
    endless = "--set", "epochs=1000", "--set", "patience=1000"
    arguments = "train", events, "--out", tmp_path / "model", "--model", name, *endless, *WORKERS
    with subprocess.Popen([*COMMAND, *map(str, arguments)], stderr=subprocess.PIPE) as train:
        next(line for line in train.stderr if line.startswith(b"Read "))
        with pytest.raises(subprocess.TimeoutExpired):
            train.wait(5)
        train.send_signal(signal.SIGINT)
        assert b"Traceback" not in train.communicate()[1]
    assert train.returncode == 130
    assert not [*tmp_path.glob("model/manifest*"), *tmp_path.glob("model/*/ray-*")]
