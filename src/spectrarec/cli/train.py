"""The `train` command."""

import shutil
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spectrarec.cli import params
from spectrarec.cli.cluster import cluster_if_asked, nothing_to_share, workers_if_asked
from spectrarec.cli.inputs import read_log, read_part
from spectrarec.cli.output import print_json, tell
from spectrarec.cli.sources import Sources, with_sources
from spectrarec.models.registry import DEFAULT_MODEL, MODELS, create

if TYPE_CHECKING:
    from spectrarec.cluster.workers import ShardWorkers
    from spectrarec.data.events import EventLog


@with_sources()
def train(
    sources: Sources,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to save the model in.")],
    model: Annotated[
        str | None, typer.Option(help=f"One of {', '.join(MODELS)}. Default: {DEFAULT_MODEL}.")
    ] = None,
    valid: params.Valid = None,
    horizon: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="How far ahead lists look, as 14d. Default: sized from the log."
        ),
    ] = None,
    exclude_seen: params.ExcludeSeen = None,
    settings: params.Settings = None,
    config: Annotated[Path | None, typer.Option(help="Model options, as TOML.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the last finished epoch.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Replace the folder's model even with a far poorer one.")
    ] = False,
    seed: params.Seed = 0,
    device: params.Device = "auto",
    threads: params.Threads = None,
    workers: params.Workers = None,
    shards: params.Shards = None,
    ray_address: params.RayAddress = None,
    as_json: params.AsJson = False,
) -> None:
    """Train a model on event files, and save it."""
    from spectrarec.cli.summary import summary
    from spectrarec.data.products.changes import with_withdrawn
    from spectrarec.models.guard import Guard
    from spectrarec.models.validation import validate_counting
    from spectrarec.storage.folder import CHECKPOINTS, manifest_in, require_replaceable, writing

    started = time.perf_counter()
    require_replaceable(out)
    options = params.model_options(settings, config)
    in_config = options.pop("model", DEFAULT_MODEL)
    trained = create(model or in_config, **options)
    sharded = trained.name == DEFAULT_MODEL
    if workers and not (sharded or trained.shares_batches):
        nothing_to_share(trained.name)
        workers = shards = ray_address = None
    how: dict[str, Any] = {"seed": seed, "device": device, "resume": resume}
    how |= {"horizon": horizon, "exclude_seen": exclude_seen}
    with ExitStack() as stack:
        cluster = stack.enter_context(cluster_if_asked(workers, ray_address, threads))
        counting = stack.enter_context(workers_if_asked(cluster if sharded else None, out, shards))
        log, before = _read(sources, out, counting), manifest_in(out)
        if guard := None if force else Guard.of(out):
            guard.check_events(log)
            log = with_withdrawn(log, guard.log.catalogue)
        del guard  # it holds a whole log
        held = read_part("valid", valid, sources, log)
        if cluster is None or sharded:
            trained.fit(
                log, held, checkpoints=out / CHECKPOINTS, threads=threads, progress=True, **how
            )
        else:
            from spectrarec.cluster.data_parallel import fit_together

            trained = fit_together(cluster, trained, log, held, out / CHECKPOINTS, **how)
        if not trained.options.has_epochs:
            validate_counting(trained, trained.horizon, seed)
        with writing(out):
            if guard := None if force else Guard.of(out):  # anew: another job may have written
                guard.check_events(trained.events)
                guard.check_quality(trained.name, trained.validation)
            if before and (now := manifest_in(out)) and now["files"] != before["files"]:
                tell(
                    f"Note: {out} changed during this training. Run any `update` since then again."
                )
            trained.save(out)
    shutil.rmtree(out / CHECKPOINTS, ignore_errors=True)
    seconds = time.perf_counter() - started
    if as_json:
        return print_json({**trained.describe(), "folder": str(out), "seconds": seconds})
    print(f"Saved the {trained.name} model to {out} ({seconds:.0f} s).")
    return print(*summary(trained, exclude_seen is not None), sep="\n")


def _read(sources: Sources, folder: Path, workers: ShardWorkers | None) -> EventLog:
    """Without the users whom the folder's model was told to forget."""
    from spectrarec.data.changes import without_events
    from spectrarec.models.saving import forgotten_in
    from spectrarec.storage.folder import manifest_in

    forgotten = forgotten_in(manifest_in(folder))
    if workers and sources.files:
        from spectrarec.cluster.reading import NotDivisibleError, read_sharded

        try:
            return read_log(
                sources, read_sharded(workers, sources.files, sources.reading, forgotten)
            )
        except NotDivisibleError as why:
            tell(f"Note: this machine reads all the events, because {why}.")
    log = read_log(sources)
    if (gone := forgotten.events_in(log)).any():
        tell(
            f"Note: {gone.sum():,} events are left out, of users whom {folder} was told to forget."
        )
    log = without_events(log, gone)
    return workers.holding(log) if workers else log
