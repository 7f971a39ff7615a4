"""A large model's files stay on disk, and are shared among processes."""

import os
import shutil

import numpy as np
import polars as pl
import pytest
import safetensors.numpy

import spectrarec as sr
from spectrarec.errors import ModelFolderError
from spectrarec.models import tables
from spectrarec.serving import sharing
from spectrarec.storage import folder
from spectrarec.storage.mapped import MappedFile, arrays_in, chunks_of, safetensors_of
from spectrarec.storage.sharing import packed, unpacked


@pytest.fixture
def saved(stocked, tmp_path, monkeypatch):
    """Every file of it counts as large."""
    monkeypatch.setattr(folder, "LARGE_FILE", 1)
    stocked.save(tmp_path / "model")
    return tmp_path / "model"


def test_files_are_those_of_the_safetensors_library():
    arrays = {
        "flags": np.array([True, False, True]),
        "table": np.arange(6, dtype=np.float32).reshape(3, 2),
        "times": np.array([-1, 2**62, 0]),
        "none": np.zeros((0, 2), np.int16),
    }
    ours = b"".join(chunks_of(safetensors_of({n: [a[:1], a[1:]] for n, a in arrays.items()})))
    theirs = np.frombuffer(safetensors.numpy.save(arrays), np.uint8)
    for read in (safetensors.numpy.load(ours), arrays_in(theirs)):
        for name, array in arrays.items():
            np.testing.assert_array_equal(read[name], array, strict=True)


def test_a_mapped_model_lists_the_same(stocked, saved):
    model = sr.load(saved)
    assert MappedFile.holding(model.log.history.item)
    assert model.recommend(explain=True).equals(stocked.recommend(explain=True))


def test_a_user_is_found_without_parsing_all_ids(stocked, saved):
    users, asked = sr.load(saved).log.users, ["u499", "nobody", "u0", ""]
    assert users.find(asked).tolist() == stocked.log.users.find(asked).tolist()
    assert "ids" not in vars(users)


def test_a_mapped_model_outlives_its_files(stocked, saved, trained):
    model = sr.load(saved)
    for _ in range(2):  # the first stays for `rollback`
        trained("popular").save(saved)
    assert model.recommend().equals(stocked.recommend())


def test_an_update_never_writes_to_a_mapped_file(stocked, saved):
    sr.load(saved).update({"user_id": ["u1"], "item_id": ["jam-3"], "timestamp": [1_713_000_000]})
    assert sr.load(saved).recommend().equals(stocked.recommend())


def test_a_large_file_is_checked_once_it_was_touched(stocked, saved, tmp_path):
    copied = shutil.copytree(saved, tmp_path / "copy", copy_function=shutil.copyfile)
    assert sr.load(copied).recommend("u1").equals(stocked.recommend("u1"))
    with next(saved.glob("events*")).open("r+b") as file:
        file.seek(-8, os.SEEK_END)
        file.write(b"damaged!")
    with pytest.raises(ModelFolderError, match="does not match its checksum"):
        sr.load(saved)


@pytest.mark.parametrize("suffix", ["csv", "json", "parquet"])
def test_lists_written_in_parts_equal_those_written_at_once(cli, saved, monkeypatch, suffix):
    def written(name):
        path = saved.parent / name
        assert not cli("recommend", saved, "--explain", "--out", path).failed
        return pl.read_parquet(path) if suffix == "parquet" else path.read_text()

    whole = written(f"whole.{suffix}")
    monkeypatch.setattr(tables, "_ENTRIES_PER_PART", 700)
    parts = written(f"parts.{suffix}")
    assert parts.equals(whole) if suffix == "parquet" else parts == whole
    assert len([*saved.parent.iterdir()]) == 3


def test_a_packed_value_names_its_large_arrays_and_removes_their_file(tmp_path):
    large = np.arange(100_000)
    value = unpacked(packed({"large": large, "again": large}, tmp_path), remove=True)
    assert [path.stat().st_size for path in tmp_path.iterdir()] == [large.nbytes]
    assert len(sent := packed(value["again"][500:])) < 1000
    assert (unpacked(sent) == large[500:]).all()
    del value
    assert not [*tmp_path.iterdir()]


def test_service_workers_load_a_model_once_and_leave_no_copy(tmp_path, monkeypatch):
    loads = []

    def load():
        loads.append(np.full(100_000, len(loads)))
        return loads[-1]

    copies = [sharing.shared(tmp_path, version, load) for version in ("a", "a", "b")]
    assert len(loads) == 2
    assert len({MappedFile.holding(copy)[0].path for copy in copies[:2]}) == 1
    monkeypatch.setattr(sharing, "_SECONDS_KEPT", -1)
    sharing.sweep(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} <= {".lock"}
    assert [copy[-1] for copy in copies] == [0, 0, 1]
