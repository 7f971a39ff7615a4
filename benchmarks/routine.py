"""Updates beside a full retraining, and how soon a running service follows a change of stock."""

import shutil
import tempfile
import threading
import time
from datetime import timedelta
from pathlib import Path

import httpx
import polars as pl

import spectrarec as sr
from benchmarks.common import COMMAND, header, row, run, task_arguments, tasks_in
from benchmarks.serving import serving


def between(events, first, last):
    """From so many days before the end, to so many."""
    age = events["timestamp"].max() - pl.col("timestamp")
    return events.filter(age < timedelta(first), age >= timedelta(last))


def seconds_for(command, folder, events, *flags):
    events.write_csv(file := folder.with_suffix(".csv"))
    places = (file, "--out", folder) if command == "train" else (folder, file)
    return run([*COMMAND, command, *places, *flags])[0]


def stock_delay(folder):
    """From the start and from the end of `update` until a sold-out item has left a user's list;
    and the requests made meanwhile, of which none may fail."""
    user, answers, done = sr.load(folder).log.users.text[0], [], threading.Event()
    with serving(folder) as (url, _), httpx.Client(base_url=url) as client:

        def first():
            answer = client.post("/v1/recommend", json={"user_id": user}).raise_for_status()
            return answer.json()["items"][0]["item_id"]

        def sell_out():
            stock = pl.DataFrame({"item_id": [item], "stock": [0]})
            stock.write_csv(file := folder.with_suffix(".stock.csv"))
            run([*COMMAND, "update", folder, "--items", file])
            answers.append(time.perf_counter())
            done.set()

        item, started, requests = first(), time.perf_counter(), 0
        threading.Thread(target=sell_out).start()
        while first() == item:
            requests += 1
            time.sleep(0.02)
        followed = time.perf_counter()
        done.wait()
    return followed - started, followed - answers[0], requests


def main():
    given = task_arguments(__doc__, "the models")
    quality = ("Retrained", "Updated weekly", "Share", "Never updated")
    times = ("`train`, s", "A week, s", "A day, s", "Stock, s: from the start", "From the save")
    header("Task", *quality, *times, "Requests")
    for task in tasks_in(given.data, given.task):
        if not task.name.endswith("-repeat"):
            continue
        log, held = task.parts(given.held_out)
        events, items = log.to_frame(), ("--items", task.folder / "items.csv")
        with tempfile.TemporaryDirectory() as scratch:
            whole, weekly, daily = (
                Path(given.keep or scratch) / n for n in ("whole", "weekly", "daily")
            )

            def ndcg(folder):
                return sr.evaluate(sr.load(folder), held, 10)["ndcg@10"]

            training = seconds_for("train", whole, events, *items)
            seconds_for("train", weekly, between(events, 10**5, 28), *items)
            stale = ndcg(weekly)
            for start in (28, 21, 14, 7):
                if start == 7:
                    shutil.copytree(weekly, daily, dirs_exist_ok=True)
                week = seconds_for("update", weekly, between(events, start, start - 7))
            day = seconds_for("update", daily, between(events, 7, 6))
            best, updated = ndcg(whole), ndcg(weekly)
            *delays, requests = stock_delay(whole)
            row(
                task.name,
                *(f"{best:.4f}", f"{updated:.4f}", f"{updated / best:.1%}", f"{stale:.4f}"),
                *(f"{seconds:.1f}" for seconds in (training, week, day, *delays)),
                requests,
            )


if __name__ == "__main__":
    main()
