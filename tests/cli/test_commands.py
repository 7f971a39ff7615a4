import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import spectrarec as sr
from spectrarec.studies.catalog import STUDIES
from tests.support import listed

COMMAND = [sys.executable, "-m", "spectrarec"]
SMALL = ("--model", "spectramb", "--set", "dim=8", "--set", "epochs=2")


@pytest.fixture
def files(cli, split, trained):
    split.before_test.to_frame().write_csv("log.csv")
    split.test.to_frame().write_csv("test.csv")
    trained("hybrid").save("model")


def table(finished):
    assert not finished.failed, finished.err
    return pl.read_csv(io.StringIO(finished.out))


def test_the_main_job(cli, files):
    trained = cli("train", "log.csv", "--out", "shop", *SMALL)
    assert "best-sellers" in trained.out
    assert "epoch 1" in trained.err
    Path("log.csv").unlink()
    model = sr.load("shop")
    assert listed(table(cli("recommend", "shop", "-k", 3))) == listed(model.recommend(k=3))
    assert (
        cli("evaluate", "shop", "--test", "test.csv", "--json").json
        == sr.evaluate(model, "test.csv").to_dict()
    )
    assert table(cli("similar", "shop", "--item", "tea-1", "tea-2", "-k", 2)).height == 4
    assert (
        pl.read_parquet(cli("export", "shop", "--out", "vectors", "--json").json["items"])[
            "vector"
        ].dtype.size
        == 8
    )
    assert not Path("shop/.checkpoints").exists()


def test_recommend_with_every_option(cli, files):
    Path("users.csv").write_text("User ID\nuser-1\nguest\n")
    Path("allow.csv").write_text("sku;stock\n" + "".join(f"tea-{n};1\n" for n in range(1, 30)))
    Path("deny.csv").write_text("item_id\ntea-5\n")
    Path("fresh.csv").write_text("user_id,item_id,behavior\nguest,tea-3,Cart\nguest,unheard,view\n")
    options = "--users users.csv --allow allow.csv --deny deny.csv --events fresh.csv"
    options += " --at last-event --explain"
    finished = cli(
        "recommend",
        "model",
        *options.split(),
        "--exclude-seen",
        "view",
        "buy",
        "--out",
        "out.parquet",
    )
    assert (finished.out, finished.err.count("'unheard'")) == ("", 1)
    expected = sr.load("model").recommend(
        ["user-1", "guest"],
        events=[{"user_id": "guest", "item_id": "tea-3", "behavior": "cart"}],
        allow=[f"tea-{n}" for n in range(1, 30) if n != 5],
        exclude_seen=["view", "buy"],
        at="last-event",
        explain=True,
    )
    assert pl.read_parquet("out.parquet").equals(expected)


def test_an_empty_allow_file_allows_nothing(cli, files):
    Path("allow.csv").write_text("item_id\n")
    assert cli("recommend", "model", "--allow", "allow.csv", "--json").json == []


def test_set_overrides_the_config_file(cli, files):
    Path("a.toml").write_text('model = "spectramb"\ndim = 4\nepochs = 1\nfilter = "gate"\n')
    saved = cli(
        "train",
        "log.csv",
        "--out",
        "m",
        "--config",
        "a.toml",
        "--set",
        "filter=none",
        "--set",
        "most_steps=none",
        "--json",
    ).json
    assert [saved["options"][name] for name in ("dim", "filter", "most_steps")] == [4, "none", None]


def test_renaming_is_remembered_for_later_events(cli):
    Path("log.csv").write_text("user,item,type\nu,a,0\nu,b,1\nv,c,0\n")
    cli(
        "train",
        "log.csv",
        "--out",
        "m",
        "--model",
        "recent",
        "--rename",
        "0=view",
        "--rename",
        "1=buy",
    )
    Path("fresh.csv").write_text("item,type\nc,0\n")
    rows = cli(
        "recommend", "m", "--user", "guest", "--events", "fresh.csv", "-k", 1, "--explain", "--json"
    ).json
    assert (rows[0]["item_id"], rows[0]["reason"]) == ("c", "viewed before")


def test_inspect_accounts_for_the_rows_even_without_a_target(cli):
    Path("log.csv").write_text("user;item;type\nu;a;0\nu;a;0\n;b;1\nv;b;1\n")
    assert "4 rows read = 2 kept + 1 no user + 1 duplicate" in cli("inspect", "log.csv").out
    found = cli("inspect", "log.csv", "--json").json
    assert found["files"][0]["columns"]["behavior"] == {"column": "type", "why": "by its name"}
    assert found["target"] is None
    assert "--target" in found["concerns"][0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train nothing.csv --out m", "no such file"),
        ("train log.csv --out m --target bye", "'view'"),
        ("train log.csv --out m --model spectra", "spectramb"),
        ("train log.csv --out m --model spectramb --set dim=wide", "dim cannot be 'wide'"),
        ("train log.csv --out m --set dim", "KEY=VALUE"),
        ("train log.csv --out m --config log.csv", "not valid TOML"),
        ("train log.csv --out m --device tpu", "auto, cpu or cuda"),
        ("train log.csv --out .", "not a model folder"),
        ("train log.csv --out log.csv", "is a file"),
        ("recommend nowhere", "no such folder"),
        ("recommend model -k 0", "-k"),
        ("recommend model --at soon", "not a clear time"),
        ("recommend model --out lists.xls", ".parquet"),
        ("recommend model --events log.csv --out log.csv", "inputs"),
        ("similar model --item unheard", "never seen"),
        ("study nothing log.csv", "spectramb-ablations"),
        ("compare log.csv --model recent --set dim=3", "None of the models"),
        ("tune log.csv --model popular", "nothing to tune"),
        ("serve model --host 0.0.0.0", "SPECTRAREC_API_KEY"),
    ],
)
def test_a_mistake_gets_one_message(cli, files, arguments, message, monkeypatch):
    monkeypatch.delenv("SPECTRAREC_API_KEY", raising=False)
    monkeypatch.setattr("uvicorn.run", None)  # no test may listen beyond loopback
    finished = cli(*arguments.split())
    assert (finished.failed, finished.out) == (True, "")
    assert message in finished.err
    assert not Path("m").exists()


def test_a_missing_extra_gives_its_install_command(cli, files, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert 'pip install ".[tune]"' in cli("tune", "log.csv", "--model", "svd").err


def test_compare_study_and_tune(cli, files):
    results = cli(
        "compare",
        "log.csv",
        "--model",
        "popular",
        "--model",
        "recent",
        "--report",
        "r.html",
        "--out",
        "r.csv",
        "--split",
        "last",
        "--json",
    ).json
    assert results["reference"] == "recent"
    assert pl.read_csv("r.csv")["verdict"].to_list() == ["worse", "reference"]
    assert Path("r.html").read_text().startswith("<!doctype html>")
    assert all(name in cli("study", "--list").out for name in STUDIES)
    assert "without cart" in cli("study", "behaviors", "log.csv", "--seeds", 1, *SMALL[2:]).out
    finished = cli("tune", "log.csv", "--model", "itemknn", "--trials", 3, "--json")
    assert "each user's last is held out instead" in finished.err
    tuned = finished.json
    assert (
        cli("train", "log.csv", "--config", "tuned.toml", "--out", "m", "--json").json["options"]
        == tuned["options"]
    )


def test_the_demo_explains_itself(cli):
    out = cli("demo").out
    assert all(text in out for text in ("simulated", "spectramb", "pdb4rec", "would have held"))
    assert all(text in out for text in ("NDCG@10", "hybrid", "recommends"))
    assert "\u201chybrid\u201d ranked best" in out
    assert out.splitlines()[-1].split() == ["spectrarec", "serve", "spectrarec-demo-model"]
    assert sr.load("spectrarec-demo-model").log.simulated
    for page in ("spectrarec-demo.html", "spectrarec-demo-backtest.html"):
        assert "Simulated data" in Path(page).read_text()


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["inspect", "log.csv"]])
def test_help_and_inspect_never_import_torch(files, arguments):
    imports = subprocess.run(
        [*COMMAND, *arguments],
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    assert " typer" in imports
    assert " torch" not in imports


def test_ctrl_c_keeps_the_earlier_model_and_resume_goes_on(cli, files):
    arguments = [
        "train",
        "log.csv",
        "--out",
        "model",
        "--model",
        "lightgcn",
        "--set",
        "epochs=60",
        "--set",
        "patience=60",
        "--force",
    ]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "epoch 2" in line)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert sr.load("model").name == "hybrid"
    resumed = cli(*arguments, "--resume")
    assert "lightgcn: epoch 2," not in resumed.err
    assert sr.load("model").name == "lightgcn"


def test_no_library_starts_its_threads_before_the_flags_are_read():
    code = "import sys, spectrarec.cli.main; sys.exit(bool({'numpy', 'polars'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
