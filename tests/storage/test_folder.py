import errno
import itertools
import multiprocessing
import os
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import spectrarec as sr
from spectrarec.errors import DataWarning, ModelFolderError
from spectrarec.storage.folder import read_manifest
from spectrarec.storage.tables import write_file


@pytest.fixture
def folder(trained, tmp_path):
    trained("itemknn").save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("part", ["manifest", "weights", "events", "users", "items"])
@pytest.mark.parametrize("damage", ["cut short", "one bit", "deleted"])
def test_damage_is_refused_clearly(folder, part, damage):
    path = next(folder.glob(f"{part}*"))
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content if damage == "one bit" else content[:20])
    if damage == "deleted":
        path.unlink()
    with pytest.raises(ModelFolderError, match=r"damaged|not a saved model"):
        sr.load(folder)


@pytest.mark.parametrize("name", ["thesis.txt", "manifest.json"])
def test_a_folder_that_is_not_a_model_is_never_overwritten(trained, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(ModelFolderError, match="not a model folder"):
        trained("popular").save(tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


def test_a_new_model_replaces_only_the_old_ones_files(trained, folder):
    (folder / "notes.txt").write_text("mine")
    for name in ("cobought", "svd", "svd"):
        trained(name).save(folder)
    assert (sr.load(folder).name, read_manifest(folder)["previous"]["model"]) == ("svd", "cobought")
    assert len(list(folder.glob("weights*"))) == 2
    assert (folder / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
@pytest.mark.parametrize("files_written", range(4))
def test_a_failed_save_leaves_the_earlier_model(shop, folder, monkeypatch, failure, files_written):
    before, allowed = sr.load(folder).recommend(), iter(range(files_written))

    def sync(_):
        if next(allowed, None) is None:
            raise failure

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(type(failure)):
        sr.create("popular").fit(shop).save(folder)
    assert sr.load(folder).recommend().equals(before)
    assert not list(folder.glob(".*.partial"))


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".json"])
def test_a_full_disk_leaves_the_earlier_output(folder, tmp_path, suffix):
    out = tmp_path / f"lists{suffix}"
    out.write_text("earlier")
    limited = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (999, 999))"
    limited += "; import spectrarec.cli.main as c; c.main()"
    ended = subprocess.run(
        [sys.executable, "-B", "-c", limited, "recommend", folder, "--out", out],
        capture_output=True,
        text=True,
    )
    assert (ended.returncode, out.read_text()) == (1, "earlier")
    assert ended.stderr.startswith("Error: ")


def test_csv_keeps_formulas_as_text_and_other_ids_as_they_are(tmp_path):
    table = pl.DataFrame({"item_id": ["=1+1", "@sum", "+cmd|x", "-Xk3", "-5", "a=b"]})
    with pytest.warns(DataWarning, match="formulas"):
        write_file(table, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split()[1:] == [
        "'=1+1",
        "'@sum",
        "'+cmd|x",
        "-Xk3",
        "-5",
        "a=b",
    ]
    write_file(table, tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").equals(table)


def train_and_save_for_ever(folder, has_saved):
    shop = sr.simulate_shop(60, 50, 20)
    for seed in itertools.cycle(range(3)):
        model = sr.LightGCN(dim=4, epochs=2)
        model.fit(shop, seed=seed, checkpoints=folder / ".checkpoints", threads=1).save(folder)
        has_saved.send(True)


@pytest.mark.slow
def test_a_hundred_kills_each_leave_a_whole_model(tmp_path):
    shop, rng, found = sr.simulate_shop(60, 50, 20), np.random.default_rng(0), set()
    expected = [sr.LightGCN(dim=4, epochs=2).fit(shop, seed=seed).recommend() for seed in range(3)]
    processes = multiprocessing.get_context("forkserver")  # which imports torch only once
    processes.set_forkserver_preload(["spectrarec.models.graph.lightgcn", "pytest"])
    for _ in range(100):
        ours, theirs = processes.Pipe()
        trainer = processes.Process(target=train_and_save_for_ever, args=(tmp_path, theirs))
        trainer.start()
        started = ours.poll(120)
        time.sleep(rng.uniform(0, 0.4))
        trainer.kill()
        trainer.join()
        assert started
        model = sr.load(tmp_path)
        assert_frame_equal(model.recommend(), expected[model.seed], abs_tol=1e-4)
        found.add(model.seed)
    assert len(found) > 1
