"""Training and scoring variants. Finished runs are kept, so that a stopped study resumes."""

import hashlib
import json
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from spectrarec.evaluation.evaluate import evaluate
from spectrarec.models.graph.spectramb import SpectraMB
from spectrarec.models.registry import create
from spectrarec.storage.atomic import write_bytes
from spectrarec.studies.experiment import Experiment, Variant
from spectrarec.studies.probes import PROBES
from spectrarec.training.loop import best_epoch

type Outcome = dict[str, Any]
# Calls `work(shared, task)` for each task, and yields each task's index and result when ready.
type Executor = Callable[[Callable[[Any, Any], Any], Any, Sequence[Any]], Iterable[tuple[int, Any]]]

_PACKAGE = Path(__file__).parents[1]
DEPTHS = (10, 20)
TESTED_METRICS = ("ndcg@10", "hit_rate@10")


def in_this_process(
    work: Callable[[Any, Any], Any], shared: Any, tasks: Sequence[Any]
) -> Iterable[tuple[int, Any]]:
    return ((index, work(shared, task)) for index, task in enumerate(tasks))


@dataclass(frozen=True)
class Runner:
    seeds: int = 3
    device: str = "auto"
    folder: Path | None = None  # of finished runs
    progress: bool = False
    executor: Executor = in_this_process

    def run(self, experiment: Experiment, variants: Sequence[Variant]) -> list[list[Outcome]]:
        """For each variant, an outcome per seed."""
        keys = [
            [_key(experiment, v, seed, self.device) for seed in self._seeds(v)] for v in variants
        ]
        tasks = {
            key: (variant, seed, self.device)
            for variant, own in zip(variants, keys, strict=True)
            for seed, key in enumerate(own)
        }
        done = {key: outcome for key in tasks if (outcome := self._kept(key))}
        pending = [key for key in tasks if key not in done]
        for index, outcome in self.executor(run_once, experiment, [tasks[key] for key in pending]):
            key = pending[index]
            done[key] = outcome
            if self.folder:
                write_bytes(self.folder / f"{key}.json", json.dumps(outcome).encode())
            if self.progress:
                (variant, seed, _), figures = tasks[key], outcome["figures"]
                print(
                    f"[{len(done)}/{len(tasks)}] {variant.label}, seed {seed}: NDCG@10 "
                    f"{figures['ndcg@10']:.4f} ({figures['train_seconds']:.0f} s)",
                    file=sys.stderr,
                )
        return [[done[key] for key in own] for own in keys]

    def _seeds(self, variant: Variant) -> range:
        """A model that trains nothing gives the same lists whatever the seed."""
        options = create(variant.model, **variant.options).options
        return range(self.seeds if variant.noise or options.has_epochs else 1)

    def _kept(self, key: str) -> Outcome | None:
        try:
            return json.loads((self.folder / f"{key}.json").read_bytes()) if self.folder else None
        except FileNotFoundError, ValueError:
            return None


def run_once(experiment: Experiment, task: tuple[Variant, int, str]) -> Outcome:
    variant, seed, device = task
    model, events = create(variant.model, **variant.options), variant.events(experiment.train, seed)
    started = time.perf_counter()
    model.fit(events, experiment.valid, seed=seed, device=device)
    trained = time.perf_counter()
    result = evaluate(model, experiment.test, DEPTHS, at=experiment.at)
    tested = time.perf_counter()
    validated = [epoch for epoch in model.curve if epoch.validation is not None]
    main = [epoch for epoch in validated if epoch.stage == validated[-1].stage]
    figures = {
        **result.overall.means,
        **result.lists,
        "visited_ndcg@10": result.visited.means.get("ndcg@10"),
        "unvisited_ndcg@10": result.unvisited.means.get("ndcg@10"),
        "visited_share": result.visited.pairs / result.overall.pairs,
        "train_seconds": trained - started,
        "epoch_seconds": float(np.mean([epoch.seconds for epoch in main])) if main else None,
        "test_seconds": tested - trained,
        "best_epoch": best_epoch(main) if main else None,
    }
    if events is not experiment.train:  # on another log, these would compare with no other row's
        figures |= dict.fromkeys([*result.lists, *(name for name in figures if "visited" in name)])
    with torch.no_grad():
        inside = isinstance(model, SpectraMB)
        probes = {name: probe(model) for name, probe in PROBES.items() if inside}  # type: ignore[arg-type]
    return {
        "figures": figures,
        "per_user": {
            name: result.overall.per_user[name].round(5).tolist() for name in TESTED_METRICS
        },
        "curve": [asdict(epoch) for epoch in main],
        "probes": probes,
    }


@cache
def _code_digest() -> str:
    """Of this package's source, and the versions of the libraries that compute its figures."""
    digest = hashlib.sha256(repr([version(name) for name in ("numba", "numpy", "torch")]).encode())
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _key(experiment: Experiment, variant: Variant, seed: int, device: str) -> str:
    """Names a run by all that decides its outcome, so that studies share equal runs."""
    logs = (experiment.train, experiment.valid, experiment.test)
    options = create(variant.model, **variant.options).options.model_dump_json()
    parts = [log and log.fingerprint for log in logs], variant.without, variant.noise, seed
    choices = experiment.protocol, experiment.train.exclude_seen, device
    text = repr((_code_digest(), variant.model, options, parts, choices))
    return f"{variant.model}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"
