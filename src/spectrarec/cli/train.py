"""The `train` command."""

import shutil
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from spectrarec.cli import params
from spectrarec.cli.cluster import cluster_if_asked
from spectrarec.cli.inputs import read_log, read_part
from spectrarec.cli.output import print_json
from spectrarec.data.reading.options import ReadOptions
from spectrarec.models.registry import DEFAULT_MODEL, MODELS, create
from spectrarec.storage.folder import CHECKPOINTS, require_replaceable


@params.with_reading_options()
def train(
    files: params.Files,
    reading: ReadOptions,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to save the model in.")],
    items: params.Items = None,
    item_columns: params.ItemColumns = None,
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
    seed: params.Seed = 0,
    device: params.Device = "auto",
    threads: params.Threads = None,
    workers: params.Workers = None,
    ray_address: params.RayAddress = None,
    as_json: params.AsJson = False,
) -> None:
    """Train a model on event files, and save it."""
    from spectrarec.cli.summary import summary
    from spectrarec.models.validation import validate_counting

    started = time.perf_counter()
    require_replaceable(out)
    options = params.model_options(settings, config)
    in_config = options.pop("model", DEFAULT_MODEL)
    trained = create(model or in_config, **options)
    log = read_log(files, reading, items, item_columns)
    held = read_part("valid", valid, files, log, reading)
    how: dict[str, Any] = {"seed": seed, "device": device, "resume": resume}
    how |= {"horizon": horizon, "exclude_seen": exclude_seen}
    with cluster_if_asked(workers, ray_address, threads) as cluster:
        if cluster is None:
            trained.fit(
                log, held, checkpoints=out / CHECKPOINTS, threads=threads, progress=True, **how
            )
        else:
            from spectrarec.cluster.fitting import fit_together

            trained = fit_together(cluster, trained, log, held, out / CHECKPOINTS, **how)
    if not trained.options.has_epochs:
        validate_counting(trained, trained.horizon, seed)
    trained.save(out)
    shutil.rmtree(out / CHECKPOINTS, ignore_errors=True)
    seconds = time.perf_counter() - started
    if as_json:
        return print_json({**trained.describe(), "folder": str(out), "seconds": seconds})
    print(f"Saved the {trained.name} model to {out} ({seconds:.0f} s).")
    return print(*summary(trained, exclude_seen is not None), sep="\n")
