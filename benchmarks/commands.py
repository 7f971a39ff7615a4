"""Whole `train` commands on one task with a published validation file, start-up included."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

import spectrarec as sr
from benchmarks.common import COMMAND, Task, header, row, run
from spectrarec.training.loop import best_epoch


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--held-out", choices=["valid", "test"], default="valid")
    parser.add_argument("--only", help="run the commands whose label holds this")
    given = parser.parse_args()
    train, valid = Task(given.task).known_files
    spectramb = [train, "--valid", valid, "--model", "spectramb", "--set"]
    commands = {
        "`spectramb`, the mean of its seeds": ([*spectramb, "dim=64"], given.seeds, True),
        "`spectramb` with `preset=released`, two epochs": (
            [*spectramb, "preset=released", "--set", "epochs=2"],
            1,
            False,
        ),
        "`hybrid`": ([train, valid], 1, False),
        "`hybrid` with `preset=fast`": ([train, valid, "--set", "preset=fast"], 1, False),
    }
    header("Command", "Seconds", "To the best epoch", "Per epoch", "Peak GiB", "HR@10", "NDCG@10")
    for label, (arguments, seeds, scored) in commands.items():
        if given.only and given.only not in label:
            continue
        results = []
        for seed in range(seeds):
            with tempfile.TemporaryDirectory() as out:
                seconds, peak, _ = run(
                    [*COMMAND, "train", *arguments, "--seed", seed, "--out", out]
                )
                curve = sr.load(out).curve
                # Only the later epochs' own time is taken off, so this errs on the slow side.
                to_best = seconds - sum(epoch.seconds for epoch in curve[best_epoch(curve) :])
                figures = {"hit_rate@10": np.nan, "ndcg@10": np.nan}
                if scored:
                    held = given.task / f"{given.held_out}.csv"
                    figures = json.loads(
                        run([*COMMAND, "evaluate", out, "--test", held, "--json"])[2]
                    )
            epoch = np.mean([each.seconds for each in curve])
            results.append(
                [seconds, to_best, epoch, peak, figures["hit_rate@10"], figures["ndcg@10"]]
            )
        means = np.mean(results, 0)
        if label.startswith("`hybrid"):
            means[1:3] = np.nan
        row(
            label,
            *(
                f"{x:.{digits}f}".replace("nan", "")
                for x, digits in zip(means, (1, 1, 2, 2, 4, 4), strict=True)
            ),
        )


if __name__ == "__main__":
    main()
