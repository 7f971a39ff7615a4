"""Searching a model's options with Optuna, on validation data alone."""

import json
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from spectrarec.data.events import EventLog
from spectrarec.data.reading.reader import read_events, read_related
from spectrarec.data.splits import cut_for_validation
from spectrarec.errors import InputError, NumericalError, import_extra
from spectrarec.evaluation.heldout import HeldOut
from spectrarec.models.registry import create
from spectrarec.models.verdict import FEWEST_USERS
from spectrarec.storage.atomic import write_bytes
from spectrarec.studies.runner import Executor, in_this_process
from spectrarec.training.run import Epoch

_METRIC = "ndcg@10"
_VALIDATION_USERS = 10_000
_TRIALS_BEFORE_PRUNING = 3
_EPOCHS_BEFORE_PRUNING = 2


@dataclass(frozen=True)
class Tuned:
    model: str
    options: dict[str, Any]
    score: float  # validation NDCG@10 of the best trial, which choosing it flatters a little
    trials: list[dict[str, Any]]  # the first has the default options

    def write(self, path: str | Path) -> None:
        """As TOML, for `train --config`."""
        lines = [
            f"{key} = {_toml(value)}"
            for key, value in {"model": self.model, **self.options}.items()
        ]
        write_bytes(Path(path), "\n".join([*lines, ""]).encode())


class _Pruned(Exception):
    pass


def tune(
    events: Any,
    model: str,
    *,
    valid: Any = None,
    options: Mapping[str, Any] | None = None,
    trials: int | None = 20,
    seconds: float | None = None,
    seed: int = 0,
    device: str = "auto",
    on_trial: Callable[[dict[str, Any]], None] | None = None,
    executor: Executor = in_this_process,
    at_once: int = 1,
) -> Tuned:
    """Try values for every option that declares some, except the fixed `options`.

    No trial starts after `seconds`. A trial is pruned when its best validation so far is below
    the median of the finished trials at the same epoch.
    """
    optuna = import_extra("optuna", "tune")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    fixed = dict(options or {})
    space = search_space(model, fixed)
    if not space or not (trials or seconds):
        raise InputError(f"There is nothing to tune: no free option of {model}, or no budget.")
    shared = (*_tuning_data(read_events(events), valid, seed), model, seed, device)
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
        bar = _median_curve([trial["curve"] for trial in history if trial["state"] == "finished"])
        tasks = [(fixed | values, bar) for values in chosen]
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
    return Tuned(model, fixed | best["options"], best["score"], history)


def search_space(model: str, fixed: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The values to try for each free option, its current one first."""
    options = create(model, **fixed).options
    space = {}
    for name, field in type(options).model_fields.items():
        if name not in fixed and (values := field.json_schema_extra["tune"]):
            space[name] = list(dict.fromkeys([getattr(options, name), *values]))
    return space


def _tuning_data(log: EventLog, valid: Any, seed: int) -> tuple[EventLog, EventLog]:
    if valid is not None:
        return log, read_related(valid, log, "valid")
    cut = cut_for_validation(log, np.random.default_rng(seed), _VALIDATION_USERS)
    if len(HeldOut.of(cut.visible, cut.hidden)) < FEWEST_USERS:
        raise InputError(f"There are too few {log.target!r} events to tell one trial from another.")
    return cut.visible.compact(), cut.hidden.compact()


def _try(shared: tuple[Any, ...], task: tuple[dict[str, Any], list[float]]) -> dict[str, Any]:
    (train, valid, name, seed, device), (options, bar) = shared, task
    curve: list[float] = []

    def prune(epoch: Epoch) -> None:
        if epoch.validation is not None and epoch.stage in (name, f"{name} ranker"):
            curve.append(max([*curve, epoch.validation]))
            if _EPOCHS_BEFORE_PRUNING < len(curve) <= len(bar) and curve[-1] < bar[len(curve) - 1]:
                raise _Pruned

    try:
        model = create(name, **options).fit(train, valid, seed=seed, device=device, on_epoch=prune)
        score = HeldOut.of(model.log, valid).measure(model, _METRIC)
    except _Pruned:
        return {"state": "pruned", "score": None, "curve": curve}
    except (NumericalError, InputError) as error:
        return {"state": f"failed: {error}", "score": None, "curve": curve}
    return {"state": "finished", "score": score, "curve": curve}


def _median_curve(curves: list[list[float]]) -> list[float]:
    if len(curves) < _TRIALS_BEFORE_PRUNING or not all(curves):
        return []
    return [median(c[min(n, len(c) - 1)] for c in curves) for n in range(max(map(len, curves)))]


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{json.dumps(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    return json.dumps("none" if value is None else value, ensure_ascii=False)
