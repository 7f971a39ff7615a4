"""Quality, seconds and peak memory for each model and task. Each run is a fresh process."""

import argparse
import json
import sys
import time
from pathlib import Path

import numpy as np

import spectrarec as sr
from benchmarks.common import by_pairs, header, row, run, tasks_in
from benchmarks.peers import PEERS, fit_peer, peer_lists
from spectrarec.cli.params import model_options
from spectrarec.models.registry import model_class

USUAL = ["hybrid", "spectramb", "pdb4rec", "sasrec", "itemknn", "recent", "popular", *PEERS]


def one_run(task, spec, seed, held_out, keep):
    name, *settings = spec.split()
    log, held = task.parts(held_out)
    if name not in PEERS and model_class(name).needs_time and not log.timed:
        return None
    started = time.perf_counter()
    if name in PEERS:
        model = fit_peer(name, log, seed)
    else:
        model = sr.create(name, **model_options(settings)).fit(log, seed=seed)
    trained = time.perf_counter()
    lists = (
        peer_lists(model, log)
        if name in PEERS
        else model.recommend(at=task.at, exclude_seen=task.exclude_seen)
    )
    listed = time.perf_counter()
    if keep:
        keep.mkdir(parents=True, exist_ok=True)
        lists.write_csv(keep / f"{task.name}.{spec.replace(' ', '.')}.{seed}.csv")
    return [*by_pairs(lists, held, log.users.text), trained - started, listed - trained]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder of tasks")
    parser.add_argument("--task", action="append")
    parser.add_argument(
        "--model", action="append", help='a name, with any options: "hybrid preset=fast"'
    )
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument(
        "--held-out", choices=["cut", "test"], default="cut", help="test only a frozen design"
    )
    parser.add_argument("--keep", type=Path, help="a folder for the lists")
    parser.add_argument("--one-seed", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    tasks = tasks_in(given.data, given.task)
    if given.one_seed is not None:
        print(
            json.dumps(
                one_run(tasks[0], given.model[0], given.one_seed, given.held_out, given.keep)
            )
        )
        return
    header("Task", "Model", "HR@10", "NDCG@10", "Train s", "Lists s", "Peak GiB", "NDCG@10 by seed")
    for task in tasks:
        for spec in given.model or USUAL:
            command = [sys.executable, "-m", "benchmarks.quality", given.data, "--task", task.name]
            command += ["--model", spec, "--held-out", given.held_out]
            command += ["--keep", given.keep] if given.keep else []
            runs = [run([*command, "--one-seed", seed]) for seed in range(given.seeds)]
            figures = [json.loads(output) for _, _, output in runs]
            if figures[0]:
                hit_rate, ndcg, train, lists = np.mean(figures, 0)
                by_seed = " ".join(f"{each[1]:.4f}" for each in figures)
                peak = max(memory for _, memory, _ in runs)
                row(
                    task.name,
                    spec,
                    f"{hit_rate:.4f}",
                    f"{ndcg:.4f}",
                    f"{train:.1f}",
                    f"{lists:.1f}",
                    f"{peak:.2f}",
                    by_seed,
                )


if __name__ == "__main__":
    main()
