"""What the benchmarks share: tasks, fresh processes, timing and tables."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

import spectrarec as sr
from spectrarec.data.changes import compact
from spectrarec.data.histories import DAY
from spectrarec.data.splits import cut_at, cut_last, cut_random, purchase_quantile

COMMAND = [sys.executable, "-m", "spectrarec"]
HORIZON_DAYS = {"gifts-repeat": 14, "grocery-repeat": 14, "beauty-future": 60}  # as in their tests
_DISCOUNTS = 1 / np.log2(np.arange(2, 12))


@dataclass(frozen=True)
class Task:
    """A folder with train.csv.gz, test.csv and perhaps valid.csv."""

    folder: Path

    @property
    def name(self):
        return self.folder.name

    @property
    def at(self):
        """A `-next` task cuts each user at a moment of their own."""
        return "last-event" if self.name.endswith("-next") else None

    @property
    def known_files(self):
        return [p for p in (self.folder / "train.csv.gz", self.folder / "valid.csv") if p.exists()]

    @property
    def exclude_seen(self):
        """Only a `-repeat` task counts purchases of items that the user had bought before."""
        return None if self.name.endswith("-repeat") else [self.target, "dislike"]

    @property
    def target(self):
        return "like" if self.name.startswith("movielens") else "buy"

    def parts(self, held_out):
        """What to train on, and what to score: the test file, or a cut made in the task's way."""
        log = sr.read_events(self.known_files)
        if held_out == "test":
            return log, sr.read_events(self.folder / "test.csv")
        like_test = log.excluding(self.exclude_seen)
        if not log.timed:
            cut = cut_random(like_test, np.random.default_rng(99))
        elif self.at:
            cut = cut_last(like_test)
        else:
            days = HORIZON_DAYS.get(self.name)
            moment = log.newest - days * DAY if days else purchase_quantile(like_test, 0.8)
            cut = cut_at(like_test, moment).listable()
        known = (cut.visible.history.lengths > 0)[log.history.row]
        return compact(log.select(cut.keeps)), compact(log.select(cut.holds & known))


def tasks_in(folder, names=None):
    found = [Task(path.parent) for path in sorted(Path(folder).glob("*/train.csv.gz"))]
    return [task for task in found if not names or task.name in names]


def task_arguments(description, keep):
    """The command line of a benchmark that runs on tasks; `keep` says what `--keep` saves."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", help="a folder of tasks")
    parser.add_argument("--task", action="append")
    parser.add_argument("--held-out", choices=["cut", "test"], default="cut")
    parser.add_argument("--keep", type=Path, help=f"a folder for {keep}")
    given = parser.parse_args()
    if given.keep:
        given.keep.mkdir(parents=True, exist_ok=True)
    return given


def by_pairs(lists, held, users):
    """HR@10 and NDCG@10 as means over the held-out pairs of known users, as papers give them."""
    keys = ["user_id", "item_id"]
    pairs = held.to_frame().select(keys).unique().filter(pl.col("user_id").is_in(users))
    ranks = pairs.join(lists.filter(pl.col("rank") <= 10), on=keys)["rank"].to_numpy()
    return len(ranks) / len(pairs), float((1 / np.log2(ranks + 1)).sum() / len(pairs))


def ndcg(lists, truth, key):
    """NDCG@10 as a mean over the users or carts in `truth`."""
    truth = truth.select(key, "item_id").unique().with_columns(size=pl.len().over(key))
    found = lists.filter(pl.col("rank") <= 10).join(truth, on=[key, "item_id"])
    ideal = _DISCOUNTS.cumsum()[np.minimum(found["size"].to_numpy(), 10) - 1]
    return (_DISCOUNTS[found["rank"].to_numpy() - 1] / ideal).sum() / truth[key].n_unique()


def run(command, **settings):
    """Seconds, peak GiB and output of a fresh process."""
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as errors:
        arguments = [str(part) for part in command]
        process = subprocess.Popen(
            arguments, stdout=subprocess.PIPE, stderr=errors, text=True, **settings
        )
        with process.stdout:
            output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            raise RuntimeError(f"{arguments} failed:\n{errors.read()[-3000:]}")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - started, usage.ru_maxrss * unit / 2**30, output


def fastest(work, repeats=3):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
