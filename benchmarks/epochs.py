"""Seconds per full epoch of the sequential models, and their size, against the window."""

import argparse
from pathlib import Path

import spectrarec as sr
from benchmarks.common import Task, header, row
from spectrarec.training.run import Run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path)
    parser.add_argument("--window", type=int, action="append")
    parser.add_argument("--model", action="append")
    given = parser.parse_args()
    log = sr.read_events(Task(given.task).known_files)
    header("Model", "Window", "Seconds, one layer", "Two layers", "Parameters of two")
    for name in given.model or ("sasrec", "fmlp", "pdb4rec"):
        for window in given.window or (15, 50):
            seconds = []
            for layers in (1, 2):
                whole = {"windows_per_user": None, "most_steps": None}
                model = sr.create(name, dim=64, layers=layers, window=window, epochs=1, **whole)
                model.train_from_scratch(log, None, Run())
                seconds.append(f"{model.curve[0].seconds:.1f}")
            size = sum(w.numel() for w in model.network.parameters()) - model.network.items.numel()
            row(f"`{name}`", window, *seconds, f"{size:,}")


if __name__ == "__main__":
    main()
