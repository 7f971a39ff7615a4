"""Guests and fresh events against retraining, on cuts of training data."""

import argparse
from pathlib import Path

import numpy as np

import spectrarec as sr
from benchmarks.common import Task, by_pairs, header, row
from spectrarec.data.changes import compact

_ABSENT_SHARE = 0.2


def guests(task):
    """A fifth of the users are missing from training, wholly or in half of their events."""
    log, held = task.parts("cut")
    rng, history = np.random.default_rng(0), log.history
    chosen = rng.random(len(log.users)) < _ABSENT_SHARE
    users = log.users.take(np.flatnonzero(chosen)).to_list()
    newer = (
        history.events_after < history.lengths[history.row] / 2
        if log.timed
        else rng.random(len(log)) < 0.5
    )
    cases = {"as guests": chosen[history.row], "half fresh": chosen[history.row] & newer}
    for name in ("hybrid", "spectramb"):
        figures = [by_pairs(sr.create(name).fit(log).recommend(users, at=task.at), held, users)[1]]
        for fresh in cases.values():
            model = sr.create(name).fit(compact(log.select(~fresh)))
            lists = model.recommend(users, events=log.select(fresh), at=task.at)
            figures.append(by_pairs(lists, held, users)[1])
        row(task.name, name, *(f"{figure:.4f}" for figure in figures))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--guests", type=Path, action="append", default=[], metavar="TASK")
    given = parser.parse_args()
    header("Task", "Model", "Retrained", "As guests", "Half of their events fresh")
    for folder in given.guests:
        guests(Task(folder))


if __name__ == "__main__":
    main()
