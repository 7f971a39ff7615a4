"""The `evaluate` and `export` commands."""

from pathlib import Path
from typing import Annotated

import typer

from spectrarec.cli import params
from spectrarec.cli.output import print_json, tell
from spectrarec.data.reading.options import ReadOptions
from spectrarec.models.registry import load


@params.with_reading_options(without=params.SET_BY_MODEL)
def evaluate(
    folder: params.Folder,
    reading: ReadOptions,
    test: Annotated[Path, typer.Option(help="Purchases that the model has not seen.")],
    k: Annotated[list[int] | None, typer.Option("-k", min=1, help="Default: 10 and 20.")] = None,
    exclude_seen: params.ExcludeSeen = None,
    at: params.At = None,
    device: params.Device = "auto",
    threads: params.Threads = None,
    as_json: params.AsJson = False,
) -> None:
    """Score a model's lists against held-out purchases."""
    from spectrarec.data.reading.reader import read_related
    from spectrarec.evaluation import evaluate as evaluation

    model = load(folder, device)
    later = read_related(test, model.log, "test", reading)
    result = evaluation.evaluate(model, later, k or (10, 20), exclude_seen=exclude_seen, at=at)
    if as_json:
        print_json(result.to_dict())
    else:
        print(result)


def export(
    folder: params.Folder,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For users.parquet and items.parquet.")],
    as_json: params.AsJson = False,
) -> None:
    """Write user and item vectors, for a vector store."""
    load(folder).export(out)
    files = {name: str(out / f"{name}.parquet") for name in ("users", "items")}
    if as_json:
        print_json(files)
    else:
        tell(f"Wrote {' and '.join(files.values())}.")
