"""The guard, `update` and `rollback` as commands, and what kills and full disks leave."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient

import spectrarec as sr
from spectrarec.serving.app import create_app
from spectrarec.storage.folder import read_manifest, read_parts
from spectrarec.storage.saved import read_log
from tests.storage.test_formats import SAVED, files_of
from tests.support import boutique, listed

RULE = ("--model", "buy-again", "--out", "model")


def days(first, last):
    frame = boutique()[0].to_frame()
    day = (pl.col("timestamp") - frame["timestamp"].min()).dt.total_days()
    return frame.filter(day.is_between(first, last, closed="left"))


def written(frame, name="new.csv"):
    frame.write_csv(name)
    return name


@pytest.fixture
def model(cli):
    assert not cli("train", written(days(0, 60), "log.csv"), *RULE).failed
    return Path("model")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: days(60, 61), "events in place of"),
        (lambda: days(0, 60).with_columns(user_id=pl.col("user_id").str.head(2)), "users in place"),
        (lambda: days(0, 60).with_columns(item_id="sku" + pl.col("item_id")), "other items"),
        (lambda: days(0, 60).with_columns(user_id="#" + pl.col("user_id")), "other users"),
    ],
)
def test_a_model_that_has_lost_most_of_the_shop_replaces_nothing(cli, model, change, message):
    before = files_of(model)
    refused = cli("train", written(change()), "--out", "model")
    assert refused.failed
    assert all(text in refused.err for text in (message, "spectrarec update model", "--force"))
    assert "epoch" not in refused.err
    assert files_of(model) == before
    assert not cli("train", "new.csv", *RULE, "--force").failed


def test_a_rolling_window_passes_also_after_many_updates(cli):
    assert not cli("train", written(days(0, 40)), *RULE).failed
    assert not cli("train", written(days(7, 47)), *RULE).failed
    assert not cli("update", "model", written(days(40, 140))).failed
    assert not cli("train", written(days(100, 140)), *RULE).failed


def test_a_model_that_the_simple_rules_beat_replaces_only_another_such(cli, model):
    poor = ("train", "log.csv", "--model", "popular", "--out", "model")
    assert "clearly worse than the simple rule" in cli(*poor).err
    assert sr.load(model).name == "buy-again"
    assert not cli(*poor, "--force").failed
    assert not cli(*poor).failed


def test_the_service_follows_stock_even_before_the_next_model_is_loaded(cli, model, monkeypatch):
    def restock(count):
        stock = written(pl.DataFrame({"item_id": ["tea-1"], "stock": [count]}))
        assert not cli("update", model, "--items", stock).failed

    def is_listed():
        client.app.state.holder.refresh()
        return bool(client.post("/v1/recommend", json={"allow": ["tea-1"]}).json()["items"])

    restock(5)
    client = TestClient(create_app(model))
    assert is_listed()
    with monkeypatch.context() as patch:
        patch.setattr("spectrarec.serving.holder.load", None)
        restock(0)
        assert not is_listed()
    restock(1)
    assert is_listed()


def test_a_forgotten_catalogue_does_not_put_everything_in_stock(cli, model):
    assert not cli("update", model, "--items", written(boutique()[1])).failed
    assert "--items" in cli("train", "log.csv", *RULE).err
    assert not cli("train", "log.csv", "--items", "new.csv", *RULE).failed


def test_an_update_counts_each_event_once_and_can_be_rolled_back(cli, model):
    assert "no previous model" in cli("rollback", model).err
    client, old = TestClient(create_app(model)), len(days(0, 60))

    def served():
        client.app.state.holder.refresh()
        return client.get("/v1/model").json()["events"]

    counts = cli("update", model, written(days(50, 70)), "--json").json["update"]
    assert (counts["new_events"], counts["known_events"]) == (len(days(60, 70)), len(days(50, 60)))
    after = files_of(model)
    assert "nothing new" in cli("update", model, "new.csv").out
    assert files_of(model) == after
    assert served() == len(days(0, 70))
    assert cli("rollback", model, "--json").json["events"] == served() == old
    assert cli("rollback", model, "--json").json["events"] == served() == len(days(0, 70))
    assert "retraining is due" in cli("update", model, written(days(0, 140))).out
    assert len([*model.glob("events-*")]) == 2
    next(
        model.glob(read_manifest(model)["previous"]["files"]["events.safetensors"]["file"])
    ).unlink()
    assert "is missing" in cli("rollback", model).err
    assert served() == len(days(0, 140))


def products(*without):
    ids = days(0, 60)["item_id"].unique().sort()
    table = pl.DataFrame({"item_id": ids, "stock": 5}).filter(~pl.col("item_id").is_in(without))
    return "--items", written(table, "products.csv")


def for_sale(item):
    return item in listed(sr.load("model").recommend("guest", 10_000))


def test_sending_stock_neither_uses_up_a_rollback_nor_is_undone_by_it(cli):
    item = days(0, 60)["item_id"][0]
    cli("train", written(days(0, 60), "log.csv"), *products(), *RULE)
    cli("update", "model", written(days(60, 70)))
    cli("update", "model", "--items", written(pl.DataFrame({"item_id": [item], "stock": [0]})))
    for last in (60, 70):
        assert cli("rollback", "model", "--json").json["events"] == len(days(0, last))
        assert not for_sale(item)


def test_a_second_rollback_returns_to_the_newer_stock(cli):
    item = days(0, 60)["item_id"][0]
    cli("train", written(days(0, 60), "log.csv"), *products(), *RULE)
    cli("update", "model", *products(item))
    cli("update", "model", written(days(60, 70)), *products())
    for is_sold in (False, True):
        cli("rollback", "model")
        assert for_sale(item) == is_sold


def test_a_training_with_a_much_smaller_catalogue_replaces_nothing(cli):
    train = ("train", written(days(0, 60), "log.csv"), *RULE)
    cli(*train, *products())
    gone = days(0, 60)["item_id"].unique().sort()[:150]
    refused = cli(*train, *products(*gone))
    assert refused.failed
    assert "lacks 1" in refused.err
    assert not cli(*train, *products(*gone), "--force").failed


def test_a_folder_whose_manifest_cannot_be_read_is_not_trained_over(cli, model):
    """It may hold the list of forgotten users."""
    manifest = json.loads((model / "manifest.json").read_text())
    for change, message in (({"version": 99}, "newer than"), ({"seed": 9}, "told to forget")):
        (model / "manifest.json").write_text(json.dumps(manifest | change))
        assert message in cli("train", "log.csv", *RULE, "--force").err


def test_a_rollback_undoes_the_catalogue_that_came_with_the_events(cli):
    item, other = days(0, 60)["item_id"].unique().sort()[:2]
    cli("train", written(days(0, 60), "log.csv"), *products(), *RULE)
    cli("update", "model", written(days(60, 70)), *products(item))
    cli("update", "model", "--items", written(pl.DataFrame({"item_id": [other], "stock": [0]})))
    assert not for_sale(item)
    cli("rollback", "model")
    assert for_sale(item)
    assert not for_sale(other)


@pytest.mark.parametrize("first", [("update", "model"), ("train", "log.csv", *RULE)])
def test_a_withdrawn_product_stays_out_until_the_catalogue_has_it_again(cli, first):
    item, never_described = days(0, 60)["item_id"].unique().sort()[:2]
    train = ("train", written(days(0, 60), "log.csv"), *RULE)
    cli(*train, *products(never_described))
    for command in (first, train, ("update", "model"), train):
        assert not cli(*command, *products(item, never_described)).failed
        assert not for_sale(item)
        assert for_sale(never_described)
    cli(*train, *products())
    assert for_sale(item)


@pytest.mark.filterwarnings("ignore::spectrarec.MigrationWarning")
@pytest.mark.parametrize("name", ["itemknn", "spectramb", "sasrec", "hybrid"])
def test_a_format_1_folder_is_updated_and_rolled_back(cli, name):
    shutil.copytree(SAVED / name, "model")
    old = read_log(Path("model"))[1].to_frame()
    assert not cli(
        "update", "model", written(old.tail(3).with_columns(user_id=pl.lit("new")))
    ).failed
    assert len(sr.load("model").events) == len(old) + 3
    assert not cli("rollback", "model").failed
    assert read_manifest(Path("model"))["version"] == 1
    assert sr.load("model").events.to_frame().equals(old)
    user = old["user_id"][0]
    assert not cli("forget", "model", "--user", user).failed
    assert not [*Path("model").glob("*.parquet")]
    assert user not in sr.load("model").log.users


@pytest.mark.slow
def test_rival_updates_lose_nothing(cli, model):
    command = [sys.executable, "-m", "spectrarec", "update", "model"]
    names = [written(days(60 + n, 61 + n), f"{n}.csv") for n in range(4)]
    assert [job.wait() for job in [subprocess.Popen([*command, n]) for n in names]] == [0] * 4
    assert len(sr.load(model).events) == len(days(0, 64))


COMMANDS = [("update", "new.csv"), ("forget", "--user", "u8"), ("rollback",)]
# It runs the command once on a copy, so that the kill falls into the work and not into start-up.
VICTIM = """
import contextlib, sys, time
from spectrarec.cli.main import main
for folder in ("warm-up", "timed", "victim"):
    started = time.perf_counter()
    with contextlib.suppress(SystemExit), contextlib.redirect_stdout(None):
        main([sys.argv[1], folder, *sys.argv[2:]])
    if folder == "timed":
        print(time.perf_counter() - started, flush=True)
"""


def state(folder):
    """Of the current model and of the previous one, both read in full."""
    manifest = read_manifest(Path(folder))
    read_parts(Path(folder), manifest["previous"])
    return len(sr.load(folder).recommend(k=1)), manifest["events"], manifest["previous"]["events"]


@pytest.fixture
def two_versions(cli):
    sr.create("itemknn").fit(days(0, 60)).save("model")
    sr.load("model").update(days(60, 70)).save("model")
    written(days(70, 80))


@pytest.mark.slow
def test_a_kill_at_any_moment_leaves_the_model_from_before_or_after(two_versions):
    rng, seen = np.random.default_rng(0), []
    for number in range(int(os.environ.get("SPECTRAREC_KILLS", 18))):
        for folder in ("warm-up", "timed", "victim"):
            shutil.rmtree(folder, ignore_errors=True)
            shutil.copytree("model", folder)
        command = [sys.executable, "-c", VICTIM, *COMMANDS[number % 3]]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as victim:
            time.sleep(float(victim.stdout.readline()) * rng.uniform(0, 1.3))
            victim.kill()
        seen.append([state("model"), state("timed")].index(state("victim")))
    print(json.dumps({"before": seen.count(0), "after": seen.count(1)}))
    assert 0 in seen


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_a_full_disk_leaves_the_model_from_before_or_after(cli, two_versions, command):
    (disk := Path("disk")).mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "none", disk]).returncode:
        pytest.skip("a small disk cannot be mounted here")
    try:
        shutil.copytree("model", "roomy")
        assert not cli(command[0], "roomy", *command[1:]).failed
        failures = []
        for spare in (0, 4096, 50_000, 200_000, 400_000, 800_000, 3_000_000):
            shutil.copytree("model", disk / "model")
            (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - spare))
            ended = cli(command[0], disk / "model", *command[1:])
            assert state(disk / "model") == state("model" if ended.failed else "roomy")
            if ended.failed:
                assert "No space left" in ended.err
                assert files_of(disk / "model") == files_of(Path("model"))
            failures.append(ended.failed)
            shutil.rmtree(disk / "model")
            (disk / "filler").unlink()
        assert (failures[0], failures[-1]) == (True, False)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
