"""The commands for experiments: `compare`, `study` and `tune`."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from spectrarec.cli import params
from spectrarec.cli.cluster import cluster_if_asked, executor_of
from spectrarec.cli.inputs import read_log, read_part
from spectrarec.cli.output import print_json, print_table, require_apart, tell
from spectrarec.cli.reports import check_reports, write_reports
from spectrarec.cli.sources import Sources, with_sources
from spectrarec.studies.catalog import STUDIES
from spectrarec.text import without_passwords

if TYPE_CHECKING:
    from spectrarec.studies.results import Results

Test = Annotated[Path | None, typer.Option(help="Held-out purchases. Default: split the log.")]
Split = Annotated[
    Literal["auto", "time", "last", "random"],
    typer.Option(
        help="Hold out the log's last stretch, each user's last purchase, or a random one. "
        "With times, auto is time; for a study it is last, as in the papers."
    ),
]
Seeds = Annotated[int, typer.Option(min=1, help="Train each model this many times.")]
Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a report.")]
Out = Annotated[Path | None, typer.Option(help="Write the results as .json or .csv.")]
Runs = Annotated[Path, typer.Option(metavar="DIR", help="Keep finished runs here, and reuse them.")]
_RUNS = Path("spectrarec-runs")


@with_sources()
def compare(
    sources: Sources,
    model: Annotated[
        list[str] | None, typer.Option(help="Repeatable. Default: hybrid and the simple rules.")
    ] = None,
    valid: params.Valid = None,
    test: Test = None,
    split: Split = "auto",
    exclude_seen: params.ExcludeSeen = None,
    seeds: Seeds = 3,
    settings: params.Settings = None,
    report: Report = None,
    out: Out = None,
    runs: Runs = _RUNS,
    device: params.Device = "auto",
    threads: params.Threads = None,
    workers: params.Workers = None,
    ray_address: params.RayAddress = None,
    as_json: params.AsJson = False,
) -> None:
    """Train several models on one split, and test which is better."""
    from spectrarec.models.validation import simple_rules
    from spectrarec.studies import compare as library

    check_reports(report, out, [*sources.paths, valid, test])
    log = read_log(sources)
    data = _data(log, sources, valid, test, exclude_seen)
    models = model or ["hybrid", *simple_rules(log.excluding(exclude_seen))]
    options = params.model_options(settings)
    with cluster_if_asked(workers, ray_address, threads) as cluster:
        how = {"split": split, "seeds": seeds, "runs": runs, "device": device, **data}
        results = library.compare(
            log, models, options=options, **how, **executor_of(cluster, device)
        )
    show(results, report, out, as_json)


def _list_studies(asked: bool) -> None:
    if asked:
        print_table(("name", "study"), [(name, s.title) for name, s in STUDIES.items()], left=2)
        raise typer.Exit


@with_sources()
def study(
    name: Annotated[str, typer.Argument(help="See --list.", metavar="NAME")],
    sources: Sources,
    _list: Annotated[
        bool,
        typer.Option("--list", callback=_list_studies, is_eager=True, help="List the studies."),
    ] = False,
    valid: params.Valid = None,
    test: Test = None,
    split: Split = "auto",
    exclude_seen: params.ExcludeSeen = None,
    seeds: Seeds = 3,
    settings: params.Settings = None,
    report: Report = None,
    out: Out = None,
    runs: Runs = _RUNS,
    device: params.Device = "auto",
    threads: params.Threads = None,
    workers: params.Workers = None,
    ray_address: params.RayAddress = None,
    as_json: params.AsJson = False,
) -> None:
    """Run one of the papers' experiments on your own events."""
    from spectrarec.studies import compare as library

    library.study_named(name)
    check_reports(report, out, [*sources.paths, valid, test])
    log = read_log(sources)
    data = _data(log, sources, valid, test, exclude_seen)
    options = params.model_options(settings)
    with cluster_if_asked(workers, ray_address, threads) as cluster:
        how = {"split": split, "seeds": seeds, "runs": runs, "device": device, **data}
        results = library.study(name, log, options=options, **how, **executor_of(cluster, device))
    show(results, report, out, as_json)


@with_sources()
def tune(
    sources: Sources,
    model: Annotated[str, typer.Option(help="The model whose options are searched.")],
    out: Annotated[Path, typer.Option(help="The TOML file for train --config.")] = Path(
        "tuned.toml"
    ),
    valid: params.Valid = None,
    split: Split = "auto",
    exclude_seen: params.ExcludeSeen = None,
    trials: Annotated[
        int | None, typer.Option(min=1, help="Default: 20, unless --seconds is given.")
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(min=0, help="Start no trial after this long.")
    ] = None,
    settings: params.Settings = None,
    seed: params.Seed = 0,
    device: params.Device = "auto",
    threads: params.Threads = None,
    workers: params.Workers = None,
    ray_address: params.RayAddress = None,
    as_json: params.AsJson = False,
) -> None:
    """Search a model's options on validation data. Options given with --set stay fixed."""
    from spectrarec.storage.tables import require_table_path
    from spectrarec.studies import tuning

    def report(trial: dict[str, Any]) -> None:
        outcome = trial["state"] if trial["score"] is None else f"NDCG@10 {trial['score']:.4f}"
        values = " ".join(f"{name}={value}" for name, value in trial["options"].items())
        tell(f"Trial {trial['number']}: {outcome}  {values}")

    require_table_path(out, (".toml",))
    require_apart(out, [*sources.paths, valid])
    log = read_log(sources)
    with cluster_if_asked(workers, ray_address, threads) as cluster:
        tuned = tuning.tune(
            log,
            model,
            valid=read_part("valid", valid, sources, log),
            options=params.model_options(settings),
            split=split,
            exclude_seen=exclude_seen,
            trials=trials or (None if seconds else 20),
            seconds=seconds,
            seed=seed,
            device=device,
            on_trial=report,
            at_once=workers or 1,
            **executor_of(cluster, device),
        )
    tuned.write(out)
    if as_json:
        print_json(vars(tuned))
    else:
        print(f"The best of {len(tuned.trials)} trials has validation NDCG@10 {tuned.score:.4f}.")
        print(tuned.protocol)
        print(f"Wrote {out}. Train with: --config {shlex.quote(str(out))}")


def show(results: Results, report: Path | None, out: Path | None, as_json: bool) -> None:
    if as_json:
        print(results.to_json())
    else:
        rows = [
            (
                row["label"],
                f"{row['hit_rate@10']:.1%}",
                f"{row['ndcg@10']:.4f}",
                f"{row['ndcg@10_low']:.4f} to {row['ndcg@10_high']:.4f}",
                f"{row['train_seconds']:.1f}",
                row["verdict"],
            )
            for row in results.rows
        ]
        print_table(
            ("model", "in the top 10", "NDCG@10", "95% interval", "train s", "verdict"), rows
        )
        print(f"\n{results.finding}\n{results.data['split']}")
    write_reports(results, report, out)


def _data(
    log: Any,
    sources: Sources,
    valid: Path | None,
    test: Path | None,
    exclude_seen: list[str] | None,
) -> dict[str, Any]:
    parts = {
        name: read_part(name, given, sources, log)
        for name, given in (("valid", valid), ("test", test))
    }
    command = shlex.join(["spectrarec", *map(without_passwords, sys.argv[1:])])
    return {**parts, "exclude_seen": exclude_seen, "progress": True, "command": command}
