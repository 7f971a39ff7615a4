"""No filter does nothing in silence, no output destroys data, and no mistake is a traceback."""

import multiprocessing
import os
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from fastapi.testclient import TestClient

import spectrarec as sr
from spectrarec.serving.app import create_app
from tests.support import listed

LOG = "customer,product_id,sku\nann,901,A\nbo,902,B\ncy,902,B\ncy,903,C\n"
NUMBERED = {"user_id": [1, 2, 3, 3], "item_id": [11, 13, 13, 12], "behavior": "buy"}


@pytest.fixture
def model(cli):
    Path("log.csv").write_text(LOG)
    assert not cli(
        "train", "log.csv", "--item-column", "sku", "--model", "svd", "--out", "m"
    ).failed


def test_a_model_remembers_its_columns(cli, model):
    Path("other.csv").write_text("customer,product_id,sku\nann,902,B\n")
    asking = ("recommend", "m", "--user", "ann", "--json")
    for flags in (("--deny",), ("--item-column", "sku", "--deny"), ("--events",)):
        assert [row["item_id"] for row in cli(*asking, *flags, "other.csv").json] == ["C"]
    assert cli("evaluate", "m", "--test", "other.csv", "--json").json["hit_rate@10"] == 1


@pytest.mark.parametrize(
    "deny",
    [
        [(13,)],
        np.array([[13]]),
        torch.tensor([13]),
        torch.tensor(13),
        np.float32([13]),
        ["13 "],
        [Decimal("13.0")],
        [b"13"],
        {13: 1},
    ],
    ids=repr,
)
def test_any_collection_of_ids_filters_as_a_list_does(deny):
    assert listed(sr.Popular().fit(NUMBERED).recommend(1, deny=deny)) == [12]


@pytest.mark.parametrize(
    "deny", [[(13, "tea")], np.ones((2, 2)), np.float32([2**25]), [{"id": 13}]], ids=str
)
def test_what_is_not_one_id_each_is_refused(deny):
    with pytest.raises(sr.InputError, match=r"not one id|lost digits"):
        sr.Popular().fit(NUMBERED).recommend(1, deny=deny)


@pytest.mark.parametrize("flag", ["--allow", "--deny", "--users", "--test"])
def test_a_file_of_unknown_ids_is_an_error_that_shows_both_sides(cli, model, flag):
    Path("ids.csv").write_text("user_id,item_id\nx-1,x-1\n")
    Path("lists.csv").write_text("earlier")
    command = ("evaluate", "m") if flag == "--test" else ("recommend", "m", "--out", "lists.csv")
    finished = cli(*command, flag, "ids.csv")
    assert (finished.failed, Path("lists.csv").read_text()) == (True, "earlier")
    assert "'x-1'" in finished.err
    assert ("'A'" if flag in ("--allow", "--deny") else "'ann'") in finished.err


def test_unknown_ids_and_parameters_are_reported_in_python_and_over_http(model):
    with pytest.warns(sr.DataWarning, match="'902'.*'A'"):
        sr.load("m").recommend(deny=[902])
    client = TestClient(create_app("m"))
    answer = client.post("/v1/recommend", json={"deny": ["B", 902], "allow": ["C", "D"]})
    assert answer.json()["unknown_items"] == ["D", "902"]
    for method, path in (
        ("GET", "users/ann/recommendations"),
        ("POST", "together"),
        ("POST", "rerank"),
        ("POST", "recommend"),
    ):
        answer = client.request(method, f"/v1/{path}?deny=B")
        assert (answer.status_code, answer.json()["field"]) == (422, "deny")
    assert client.get("/v1/items/A/similar?denied=B").json()["field"] == "denied"


@pytest.mark.parametrize(
    "command",
    [
        "recommend m --out log.csv",
        "recommend m --out link.csv",
        "recommend m --out bare.csv",
        "recommend m --deny ids.csv --out ids.csv",
        "recommend m --out m/manifest.json",
        "similar m --item A --out log.csv",
        "compare in --model popular --out in/ids.csv",
        "export m --out in",
    ],
)
def test_an_output_never_replaces_data(cli, model, command):
    Path("in").mkdir()
    for name, text in {
        "ids.csv": "sku\nA\n",
        "in/ids.csv": "sku\nA\n",
        "bare.csv": "1,5\n2,5\n",
    }.items():
        Path(name).write_text(text)
    pl.DataFrame({"user_id": ["ann"], "age": [40]}).write_parquet("in/users.parquet")
    Path("link.csv").symlink_to("log.csv")

    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before, finished = files(), cli(*command.split())
    assert (finished.failed, files()) == (True, before)
    assert "another" in finished.err


def test_our_own_outputs_are_replaced(cli, model):
    for command in 2 * (
        "recommend m --out a.csv",
        "recommend m --out a.json",
        "similar m --item A --out a.parquet",
        "export m --out v",
    ):
        assert not cli(*command.split()).failed


@pytest.mark.parametrize("private", ["log.csv", "m/*", "m/events*"])
def test_a_model_is_no_more_readable_than_its_log_or_the_one_it_replaces(cli, model, private):
    for path in Path().glob(private):
        path.chmod(0o600)
    assert not cli("train", "log.csv", "--model", "popular", "--out", "m", "--force").failed
    sr.load("m").save("copy")
    assert {
        path.stat().st_mode & 0o777 for f in ("m", "copy") for path in Path(f).glob("[a-z]*")
    } == {0o600}


@pytest.mark.parametrize("clutter", [".gitkeep", ".DS_Store", "Thumbs.db"])
def test_a_folder_with_only_clutter_takes_a_model(tmp_path, clutter):
    (tmp_path / clutter).touch()
    sr.Popular().fit(NUMBERED, seed=np.int64(1)).save(tmp_path)
    assert sr.load(tmp_path).seed == 1


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_output_that_is_cut_short_is_a_failure(trained, tmp_path, unbuffered, flags):
    trained("popular").save(tmp_path / "m")
    trained("popular").recommend()  # so that the limit below meets no compiling
    limited = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (999, 999))"
    command = [
        sys.executable,
        "-B",
        "-c",
        f"{limited}; import spectrarec.cli.main as c; c.main()",
        "recommend",
        tmp_path / "m",
        *flags,
    ]
    with (tmp_path / "out").open("w") as out:
        ended = subprocess.run(
            command,
            stdout=out,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
        )
    assert ended.returncode
    assert (tmp_path / "out").stat().st_size == 999


def test_calls_that_users_try_work_or_say_why_not(shop, tmp_path):
    frame = shop.to_frame()
    for split in (sr.split_by_time, sr.leave_last_out):
        assert split(frame).test.fingerprint == split(shop).test.fingerprint
    assert len(sr.random_holdout(frame.drop("timestamp")).test)
    assert sr.compare(shop, ["recent"], threads=1).reference == "recent"
    with pytest.raises(sr.InputError, match="not trained"):
        sr.SVD().export(tmp_path)
    for name, option in (
        ("spectramb", "dim"),
        ("svd", "dim"),
        ("sasrec", "window"),
        ("nextitem", "reach"),
        ("itemknn", "neighbors"),
        ("hybrid", "width"),
    ):
        with pytest.raises(sr.InputError, match=f"{option} cannot be"):
            sr.create(name, **{option: 10**12})


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_several_workers_do_not_start_without_their_gpu(cli, model, monkeypatch):
    monkeypatch.setattr("uvicorn.run", None)
    assert "no CUDA GPU" in cli("serve", "m", "--workers", 2, "--device", "cuda").err


def answer_in_child(model, events, results):
    try:
        results.send(listed(model.recommend("guest", events=events)))
    except sr.InputError as error:
        results.send(str(error))


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_answers_or_says_why_not(trained):
    model, events = trained("hybrid"), [{"item_id": "tea-3", "behavior": "cart"}]
    processes, answers = multiprocessing.get_context("fork"), []
    expected = listed(model.recommend("guest", events=events))
    for given in (events, pl.DataFrame(events)):
        ours, theirs = processes.Pipe()
        child = processes.Process(target=answer_in_child, args=(model, given, theirs))
        child.start()
        answers.append(ours.poll(60) and ours.recv())
        child.kill()
    assert answers[0] == expected
    assert "list of dicts" in answers[1]
