"""Comparing models, and running a study: two ways to list variants for the one runner."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from spectrarec.data.reading.reader import read_events, read_related
from spectrarec.data.summary import summarize
from spectrarec.errors import InputError
from spectrarec.models.base import Recommender
from spectrarec.models.registry import create, model_class
from spectrarec.studies.catalog import STUDIES, Study
from spectrarec.studies.experiment import Experiment, SplitKind, Variant
from spectrarec.studies.results import (
    Results,
    accuracy_finding,
    mean_probes,
    probe_finding,
    tabulate,
)
from spectrarec.studies.runner import Executor, Runner, in_this_process
from spectrarec.text import quoted
from spectrarec.threads import thread_limit
from spectrarec.version import __version__


def compare(
    events: Any,
    models: Sequence[str | Recommender[Any]],
    *,
    options: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Results:
    """Train and test several models on one split, and test which is better.

    Args:
        events: An event log, or anything that `read_events` reads unaided.
        models: Names, or untrained models.
        options: For every model that has them, or for one, as `{"spectramb": {"dim": 128}}`.
        **settings: `split` ("auto", "time", "last" or "random"), or else `test` and perhaps
            `valid` events; `exclude_seen`, as for `fit`; `seeds`, the trainings per model (3);
            `device`; `threads`; `runs`, a folder of finished runs that a later call reuses;
            `progress`; and `executor`, such as a `Cluster`. With times, "auto" is "time".

    Returns:
        A table, a finding in words, and what `report` draws.
    """
    variants = [
        Variant(model, model)
        if isinstance(model, str)
        else Variant(repr(model), model.name, model.options.changed)
        for model in models
    ]
    variants = [*{variant.label: variant for variant in variants}.values()]
    if not variants:
        raise InputError("Name at least one model to compare.")
    return run_variants(events, variants, options or {}, None, **settings)


def study(
    name: str, events: Any, *, options: Mapping[str, Any] | None = None, **settings: Any
) -> Results:
    """Run one of the papers' experiments.

    Args:
        name: One that `spectrarec study --list` shows.
        events: An event log, or anything that `read_events` reads unaided.
        options: As for `compare`.
        **settings: As for `compare`, but with times the "auto" split is "last", as in the papers.
    """
    chosen, log = study_named(name), read_events(events)
    variants = [Variant(**{"model": chosen.model, **spec}) for spec in chosen.variants(log)]
    if log.timed and settings.get("split", "auto") == "auto":
        settings["split"] = "last"
    return run_variants(log, variants, {**chosen.options, **(options or {})}, chosen, **settings)


def study_named(name: str) -> Study:
    if name not in STUDIES:
        raise InputError(f"Unknown study {name!r}. The studies are: {quoted(STUDIES, 99)}.")
    return STUDIES[name]


def run_variants(
    events: Any,
    variants: list[Variant],
    options: Mapping[str, Any],
    of: Study | None,
    *,
    split: SplitKind = "auto",
    valid: Any = None,
    test: Any = None,
    exclude_seen: str | Iterable[str] | None = None,
    seeds: int = 3,
    device: str = "auto",
    threads: int | None = None,
    runs: str | Path | None = None,
    progress: bool = False,
    executor: Executor = in_this_process,
    command: str | None = None,
) -> Results:
    if seeds < 1:
        raise InputError(f"seeds must be at least 1, not {seeds}.")
    log = read_events(events).excluding(exclude_seen)
    valid = None if valid is None else read_related(valid, log, "valid")
    test = None if test is None else read_related(test, log, "test")
    variants = _with_options(variants, options)
    for variant in variants:  # before hours are spent on the others
        create(variant.model, **variant.options).require_usable(log)
    experiment = Experiment.of(log, split, valid, test)
    runner = Runner(seeds, device, Path(runs) if runs else None, progress, executor)
    with thread_limit(threads):
        outcomes = runner.run(experiment, variants)

    rows, reference = tabulate(variants, outcomes, against_best=of is None)
    users = len(outcomes[0][0]["per_user"]["ndcg@10"])
    finding = accuracy_finding(rows, reference, users, against_best=of is None)
    inside = next((own for own in outcomes if own[0]["probes"]), [])
    probes = mean_probes(inside, (of and of.probe) or "attention") if of is None or of.probe else []
    if of and len(variants) == 1 and of.probe != "attention":
        finding = probe_finding(probes)
    split_facts = {"split": experiment.description, "protocol": experiment.protocol}
    return Results(
        title=of.title if of else "Which model ranks best?",
        finding=finding,
        claim=of.claim if of else None,
        reference=rows[reference]["label"],
        rows=rows,
        x_label=of.x_label if of else None,
        curves={
            v.label: own[0]["curve"]
            for v, own in zip(variants, outcomes, strict=True)
            if own[0]["curve"]
        },
        probes=probes,
        data=summarize(log) | split_facts | {"test_users": users},
        rerun={
            "command": command,
            "version": __version__,
            "seeds": seeds,
            "variants": [asdict(variant) for variant in variants],
        },
    )


def _with_options(variants: list[Variant], options: Mapping[str, Any]) -> list[Variant]:
    """A variant's own options win over the caller's."""
    names = {v.model: model_class(v.model).options_type.model_fields for v in variants}
    unused = [
        key for key in options if key not in names and not any(key in f for f in names.values())
    ]
    if unused:
        raise InputError(f"None of the models {quoted(names)} has the option {quoted(unused)}.")

    def given(model: str) -> dict[str, Any]:
        own = options.get(model, {})
        if not isinstance(own, Mapping):
            raise InputError(f"Set an option of {model} as {model}.NAME=VALUE.")
        return {key: value for key, value in options.items() if key in names[model]} | dict(own)

    return [replace(v, options=given(v.model) | v.options) for v in variants]
