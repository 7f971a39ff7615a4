"""Searching a model's options with Optuna, on validation data alone."""

import math
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from spectrarec.data.reading.reader import read_events, read_related
from spectrarec.errors import DataWarning, InputError, NumericalError, import_extra
from spectrarec.evaluation.heldout import HeldOut
from spectrarec.evaluation.statistics import FEWEST_USERS
from spectrarec.models.registry import create
from spectrarec.storage.atomic import write_bytes
from spectrarec.studies.experiment import Experiment, SplitKind
from spectrarec.studies.runner import Executor, in_this_process
from spectrarec.training.run import Epoch

_METRIC = "ndcg@10"
_VALIDATION_USERS = 10_000
_TRIALS_BEFORE_PRUNING = 3
_EPOCHS_BEFORE_PRUNING = 2


@dataclass(frozen=True, repr=False)
class Tuned:
    """The outcome of `tune`."""

    model: str
    options: dict[str, Any]
    score: float  # validation NDCG@10 of the best trial, which choosing it flatters a little
    trials: list[dict[str, Any]]  # the first has the default options
    protocol: str  # how the purchases were held out, in words

    def __repr__(self) -> str:
        best = f"{_METRIC}={self.score:.4f} with {self.options}"
        return f"<Tuned {self.model}: {best}, the best of {len(self.trials)} trials>"

    def write(self, path: str | Path) -> None:
        """Write the model's name and the best options as TOML, for `train --config`."""
        write_bytes(
            Path(path), tomli_w.dumps(_spell_none({"model": self.model, **self.options})).encode()
        )


def tune(
    events: Any,
    model: str,
    *,
    valid: Any = None,
    split: SplitKind = "auto",
    exclude_seen: str | Iterable[str] | None = None,
    options: Mapping[str, Any] | None = None,
    trials: int | None = 20,
    seconds: float | None = None,
    seed: int = 0,
    device: str = "auto",
    on_trial: Callable[[dict[str, Any]], None] | None = None,
    executor: Executor = in_this_process,
    at_once: int = 1,
) -> Tuned:
    """Search the values of every option that declares some, on validation data alone.

    A trial is pruned when its best ranking metric so far is below the median of the finished
    trials at the same epoch. The hybrid model's are not: its ranker stops on a likelihood, which
    does not compare between trials.

    Args:
        events: An event log, or anything that `read_events` reads unaided.
        model: The model's name.
        valid: Purchases to score each trial on. By default, some are held out of `events`.
        split: How, as for `compare`, whose test purchases are left unseen.
        exclude_seen: As for `fit`.
        options: Options that stay fixed.
        trials: The most trials, or None for no limit.
        seconds: Start no trial after this long.
        seed: For the search, the hold-out and each training.
        device: "auto", "cpu" or "cuda".
        on_trial: Called with the outcome of each trial.
        executor: Runs the trials, such as a `Cluster`.
        at_once: How many trials the executor gets at a time.

    Returns:
        The best options, their score, and every trial.
    """
    optuna = import_extra("optuna", "tune")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    fixed = dict(options or {})
    space = search_space(model, fixed)
    if not space or not (trials or seconds):
        raise InputError(f"There is nothing to tune: no free option of {model}, or no budget.")
    log = read_events(events).excluding(exclude_seen)
    given = None if valid is None else read_related(valid, log, "valid")
    experiment = Experiment.of(log, split, test=given, tuning=True)
    if given is None and len(experiment.test.users) < FEWEST_USERS:
        few = f"There are too few {log.target!r} events"
        if split == "auto" and log.timed:
            experiment = Experiment.of(log, "last", tuning=True)
        if len(experiment.test.users) < FEWEST_USERS:
            raise InputError(f"{few} to tell one trial from another.")
        message = f"{few} to split by time, so each user's last is held out instead."
        warnings.warn(message, DataWarning, stacklevel=2)
    shared = (experiment, model, seed, device)
    search = optuna.create_study(
        direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed)
    )
    search.enqueue_trial({name: values[0] for name, values in space.items()})
    most = min(trials or math.inf, math.prod(map(len, space.values())) * 3)
    deadline = time.monotonic() + (seconds or math.inf)
    history: list[dict[str, Any]] = []
    while len(history) < most and (not history or time.monotonic() < deadline):
        asked = [search.ask() for _ in range(int(min(at_once, most - len(history))))]
        chosen = [
            {n: trial.suggest_categorical(n, values) for n, values in space.items()}
            for trial in asked
        ]
        curves = [trial["curve"] for trial in history if trial["state"] == "finished"]
        tasks = [(fixed | values, curves) for values in chosen]
        for index, outcome in sorted(executor(_try, shared, tasks), key=lambda pair: pair[0]):
            if outcome["state"] == "finished":
                search.tell(asked[index], outcome["score"])
            else:
                search.tell(asked[index], state=optuna.trial.TrialState.PRUNED)
            history.append({"number": len(history) + 1, "options": chosen[index], **outcome})
            if on_trial:
                on_trial(history[-1])
    finished = [trial for trial in history if trial["state"] == "finished"]
    if not finished:
        raise InputError(f"No trial finished. The first {history[0]['state']}")
    best = max(finished, key=lambda trial: trial["score"])
    return Tuned(model, fixed | best["options"], best["score"], history, experiment.description)


def search_space(model: str, fixed: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The values to try for each free option, its current one first."""
    options = create(model, **fixed).options
    return {
        name: [*dict.fromkeys([getattr(options, name), *values])]
        for name, values in options.searched().items()
        if name not in fixed
    }


def _try(shared: tuple[Any, ...], task: tuple[dict[str, Any], list[list[float]]]) -> dict[str, Any]:
    (experiment, name, seed, device), (options, finished_curves) = shared, task
    train, valid = experiment.train, experiment.test
    optuna, trial = import_extra("optuna", "tune"), _prunable_trial(finished_curves)
    curve: list[float] = []

    def prune(epoch: Epoch) -> None:
        if epoch.validation is not None and epoch.stage == name:
            curve.append(max([*curve, epoch.validation]))
            trial.report(curve[-1], len(curve) - 1)
            if trial.should_prune():
                raise optuna.TrialPruned

    try:
        model = create(name, **options).fit(train, valid, seed=seed, device=device, on_epoch=prune)
        held = replace(HeldOut.of(model.log, valid), at=experiment.at)
        score = held.sample(_VALIDATION_USERS, np.random.default_rng(seed)).measure(model, _METRIC)
    except optuna.TrialPruned:
        return {"state": "pruned", "score": None, "curve": curve}
    except (NumericalError, InputError) as error:
        return {"state": f"failed: {error}", "score": None, "curve": curve}
    return {"state": "finished", "score": score, "curve": curve}


def _prunable_trial(finished_curves: list[list[float]]) -> Any:
    """A trial may run on another machine, so it gets a study of its own to be pruned by."""
    optuna = import_extra("optuna", "tune")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    pruner = optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING, _EPOCHS_BEFORE_PRUNING)
    study = optuna.create_study(direction="maximize", pruner=pruner)
    for curve in filter(None, finished_curves):
        study.add_trial(
            optuna.trial.create_trial(value=curve[-1], intermediate_values=dict(enumerate(curve)))
        )
    return study.ask()


def _spell_none(value: Any) -> Any:
    """TOML has no null."""
    if isinstance(value, Mapping):
        return {key: _spell_none(each) for key, each in value.items()}
    return "none" if value is None else value
