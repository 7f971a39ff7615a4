"""The commands that use a saved model: `recommend`, `similar`, `evaluate` and `export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from spectrarec.cli import params
from spectrarec.cli.cluster import cluster_if_asked
from spectrarec.cli.inputs import read_id_list
from spectrarec.cli.output import deliver, print_json, require_apart, tell
from spectrarec.data.behaviors import BehaviorRules
from spectrarec.data.reading.options import ReadOptions
from spectrarec.errors import InputError
from spectrarec.models.registry import load

K = Annotated[int, typer.Option("-k", min=1, help="Items per list.")]
Out = Annotated[
    Path | None, typer.Option(help="A .csv, .parquet or .json file. Default: print CSV.")
]
_SET_BY_MODEL = ("target", *BehaviorRules.model_fields)


@params.with_reading_options(without=(*_SET_BY_MODEL, "row_order"))
def recommend(
    folder: params.Folder,
    reading: ReadOptions,
    user: Annotated[
        list[str] | None, typer.Option(metavar="ID...", help="Default: all users.")
    ] = None,
    users: Annotated[Path | None, typer.Option(help="A table with a user_id column.")] = None,
    k: K = 10,
    out: Out = None,
    events: Annotated[
        Path | None, typer.Option(help="Fresh events of known users or guests.")
    ] = None,
    allow: Annotated[
        Path | None, typer.Option(help="List only these: a table with item_id.")
    ] = None,
    deny: Annotated[
        Path | None, typer.Option(help="Never list these: a table with item_id.")
    ] = None,
    exclude_seen: params.ExcludeSeen = None,
    at: params.At = None,
    explain: Annotated[bool, typer.Option("--explain", help="Add a reason to each row.")] = False,
    device: params.Device = "auto",
    threads: params.Threads = None,
    workers: params.Workers = None,
    ray_address: params.RayAddress = None,
    as_json: params.AsJson = False,
) -> None:
    """List the items that each user will buy next."""
    from spectrarec.data.reading.fresh import read_fresh
    from spectrarec.storage.tables import TABLE_SUFFIXES, require_table_path

    if user and users:
        raise InputError("Give --user or --users, not both.")
    if workers and not out:
        raise InputError("--workers writes the lists to a file. Name one with --out FILE.parquet.")
    if out:
        require_table_path(out, (".parquet",) if workers else TABLE_SUFFIXES)
        require_apart(out, (users, events, allow, deny))
    model = load(folder, "cpu" if workers else device)
    fresh = None if events is None else read_fresh(events, model.log, reading)
    guests = (event.user for event in fresh or ())
    arguments: dict[str, Any] = {
        "users": read_id_list(users, "user", model.log, reading, guests) if users else user,
        "k": k,
        "events": fresh,
        "allow": read_id_list(allow, "item", model.log, reading),
        "deny": read_id_list(deny, "item", model.log, reading),
        "exclude_seen": exclude_seen,
        "at": at,
    }
    with cluster_if_asked(workers, ray_address, threads) as cluster:
        if cluster is None or out is None:
            deliver(model.recommend(**arguments, explain=explain, threads=threads), out, as_json)
        else:
            from spectrarec.cluster.lists import write_lists
            from spectrarec.models.lists import request_for

            rows = write_lists(
                cluster, model, *request_for(model.log, **arguments, explain=explain), out, device
            )
            tell(f"Wrote {rows:,} rows to {out}.")


def similar(
    folder: params.Folder,
    item: Annotated[list[str], typer.Option(metavar="ID...", help="The items to start from.")],
    k: K = 10,
    out: Out = None,
    as_json: params.AsJson = False,
) -> None:
    """List the items most like the given ones."""
    require_apart(out, ())
    deliver(load(folder).similar(item, k), out, as_json)


@params.with_reading_options(without=_SET_BY_MODEL)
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
