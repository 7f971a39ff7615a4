"""The commands of the daily routine: `update`, `forget` and `rollback`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from spectrarec.cli import params
from spectrarec.cli.cluster import cluster_if_asked, nothing_to_share, workers_if_asked
from spectrarec.cli.inputs import catalogue_text
from spectrarec.cli.output import print_json
from spectrarec.cli.sources import Sources, with_sources
from spectrarec.errors import InputError
from spectrarec.models.registry import DEFAULT_MODEL, load

_LEFT_OUT = {
    "known_events": "that it had already",
    "forgotten": "of forgotten users",
}


@with_sources(without=(*params.SET_BY_MODEL, "row_order"))
def update(
    folder: params.Folder,
    sources: Sources,
    device: params.Device = "auto",
    threads: params.Threads = None,
    workers: params.Workers = None,
    shards: params.Shards = None,
    ray_address: params.RayAddress = None,
    as_json: params.AsJson = False,
) -> None:
    """Add new events, products or stock to a saved model, without training it again."""
    from spectrarec.models.updating import Update, merged
    from spectrarec.storage.folder import FORMAT_VERSION, read_manifest, writing

    if (name := read_manifest(folder)["model"]) != DEFAULT_MODEL and workers:
        nothing_to_share(name)
        workers = shards = ray_address = None
    events, items = sources.events(), sources.products()
    if events is None and items is None:
        raise InputError("Name the new events, or give --items FILE, or both.")
    with (
        cluster_if_asked(workers, ray_address, threads) as cluster,
        workers_if_asked(cluster, folder, shards) as counting,
        writing(folder),  # from before it is read, so that no other writer's work is lost
    ):
        is_current, model = read_manifest(folder)["version"] == FORMAT_VERSION, load(folder, device)
        log, merge = sources.restricted(model.events), merged
        if counting:
            from spectrarec.cluster.updating import merged_by_shards

            log, merge = counting.holding(log), merged_by_shards
        change = Update.of(
            log, model.forgotten, events, items, sources.reading, merge, **sources.item_options
        )
        model.apply(change)
        if change.changed or not is_current:
            model.save(folder)
    described, counts = model.describe(), change.counts
    if as_json:
        own = {"changed": change.changed, "skipped_behaviors": change.skipped_behaviors}
        return print_json({**described, "folder": str(folder), "update": counts | own})
    print(
        f"Updated {folder}: {counts['new_events']:,} new events, {counts['new_users']:,} new users "
        f"and {counts['new_items']:,} new items."
        if change.changed
        else f"There is nothing new for {folder}."
    )
    if left_out := [f"{counts[name]:,} {why}" for name, why in _LEFT_OUT.items() if counts[name]]:
        print(f"Events left out: {'; '.join(left_out)}.")
    if counts["cancelled"]:
        print(f"Purchases removed, because their orders were cancelled: {counts['cancelled']:,}.")
    if items is not None:
        print(catalogue_text(described["catalogue"]))
    if reasons := model.retraining_due:
        print(f"A full retraining is due: {'; '.join(reasons)}.")
    return None


def forget(
    folder: params.Folder,
    user: Annotated[
        list[str] | None, typer.Option(metavar="ID...", help="Logins or anonymous ids.")
    ] = None,
    users: Annotated[Path | None, typer.Option(help="A table with a user_id column.")] = None,
    threads: params.Threads = None,
    as_json: params.AsJson = False,
) -> None:
    """Remove people from every file of a saved model."""
    from spectrarec.data.reading.reader import read_ids
    from spectrarec.storage.folder import read_manifest, writing

    if not (user or users):
        raise InputError("Name whom to forget, with --user ID or --users FILE.")
    read_manifest(folder)  # before the lock would make a folder
    with writing(folder):
        model = load(folder, "cpu")
        before = model.describe()
        model.forget([*(user or ()), *(read_ids(users, "user", model.log) if users else ())])
        model.save(folder)
    removed: dict[str, Any] = {n: before[n] - model.describe()[n] for n in ("users", "events")}
    if as_json:
        return print_json({"folder": str(folder), "removed": removed})
    return print(
        f"Removed from {folder}: users {removed['users']:,}, events {removed['events']:,}."
    )


def rollback(folder: params.Folder, as_json: params.AsJson = False) -> None:
    """Return to the model from before the last `train` or new events; or back again."""
    from spectrarec.models.saving import roll_back

    manifest = roll_back(folder)
    now = {name: manifest.get(name) for name in ("model", "trained_at", "updated_at", "events")}
    if as_json:
        return print_json({**now, "folder": str(folder)})
    updated = f", as updated at {now['updated_at']}" if now["updated_at"] else ""
    return print(
        f"{folder} now holds the {now['model']} model of {now['events']:,} events that was "
        f"trained at {now['trained_at']}{updated}."
    )
