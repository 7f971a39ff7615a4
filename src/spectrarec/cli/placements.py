"""The commands that list: `recommend`, `similar`, `together`, `rerank` and `audience`."""

from pathlib import Path
from typing import Annotated

import typer

from spectrarec.cli import params
from spectrarec.cli.cluster import cluster_if_asked
from spectrarec.cli.inputs import read_id_list
from spectrarec.cli.listing import Listing, Output, with_listing_options
from spectrarec.cli.output import tell
from spectrarec.errors import InputError

K = Annotated[int, typer.Option("-k", min=1, help="Items per list.")]
User = Annotated[str | None, typer.Option(metavar="ID", help="Default: a guest.")]
Events = Annotated[Path | None, typer.Option(help="Fresh events of known users or guests.")]
Explain = Annotated[bool, typer.Option("--explain", help="Add a reason to each row.")]


@with_listing_options
def recommend(
    folder: params.Folder,
    listing: Listing,
    user: Annotated[
        list[str] | None, typer.Option(metavar="ID...", help="Default: all users.")
    ] = None,
    users: Annotated[Path | None, typer.Option(help="A table with a user_id column.")] = None,
    k: K = 10,
    events: Events = None,
    exclude_seen: params.ExcludeSeen = None,
    at: params.At = None,
    explain: Explain = False,
    device: params.Device = "auto",
    threads: params.Threads = None,
    workers: params.Workers = None,
    ray_address: params.RayAddress = None,
) -> None:
    """List the items that each user will buy next."""
    from spectrarec.models.tables import list_tables, request_for

    if user and users:
        raise InputError("Give --user or --users, not both.")
    model = listing.open(folder, "cpu" if workers else device, users, events)
    arguments = listing.for_user(model.log, events, exclude_seen, at, explain)
    guests = (event.user for event in arguments["events"] or ())
    ids = read_id_list(users, "user", model.log, listing.reading, guests) if users else user
    show = arguments.pop("show")
    asked = request_for(model.log, ids, k, **arguments)
    with cluster_if_asked(workers, ray_address, threads) as cluster:
        if cluster is None:
            listing.deliver_parts(list_tables(model, *asked, show))
        else:
            from spectrarec.cluster.lists import tables_from
            from spectrarec.cluster.workers import require_shared

            require_shared(cluster, folder)
            listing.deliver_parts(tables_from(cluster, model, *asked, show, device))


@with_listing_options
def similar(
    folder: params.Folder,
    listing: Listing,
    item: Annotated[list[str], typer.Option(metavar="ID...", help="The items to start from.")],
    k: K = 10,
) -> None:
    """List substitutes for each given item, as on a product page."""
    model = listing.open(folder, "auto")
    listing.deliver(model.similar(item, k, **listing.filters(model.log)))


@with_listing_options
def together(
    folder: params.Folder,
    listing: Listing,
    item: Annotated[
        list[str] | None, typer.Option(metavar="ID...", help="The items in the cart.")
    ] = None,
    carts: Annotated[
        Path | None, typer.Option(help="A table of cart_id, item_id and perhaps user_id.")
    ] = None,
    user: User = None,
    k: K = 10,
    events: Events = None,
    exclude_seen: params.ExcludeSeen = None,
    at: params.At = None,
    explain: Explain = False,
    threads: params.Threads = None,
) -> None:
    """List what completes a cart."""
    from spectrarec.data.reading.carts import read_carts

    if bool(item) == bool(carts):
        raise InputError("Give --item or --carts, but not both.")
    model = listing.open(folder, "auto", carts, events)
    arguments = listing.for_user(model.log, events, exclude_seen, at, explain)
    table = None if carts is None else read_carts(carts, listing.reading)
    listing.deliver(model.together(item or None, k, user=user, carts=table, **arguments))


@with_listing_options
def rerank(
    folder: params.Folder,
    listing: Listing,
    item: Annotated[list[str], typer.Option(metavar="ID...", help="The items to order.")],
    user: User = None,
    k: Annotated[int | None, typer.Option("-k", min=1, help="Default: all.")] = None,
    events: Events = None,
    exclude_seen: Annotated[
        list[str] | None,
        typer.Option(metavar="BEHAVIOR...", help="Remove items the user did this to; or all."),
    ] = None,
    at: params.At = None,
    explain: Explain = False,
) -> None:
    """Order given items for a user, as on a search or category page."""
    model = listing.open(folder, "auto", events)
    arguments = listing.for_user(model.log, events, exclude_seen, at, explain)
    listing.deliver(model.rerank(user, item, k, **arguments))


@params.gathering(Output, "output")
def audience(
    folder: params.Folder,
    output: Output,
    item: Annotated[
        list[str] | None,
        typer.Option(metavar="ID...", help="Any of these counts. Default: any purchase."),
    ] = None,
    k: Annotated[int, typer.Option("-k", min=1, help="The most users.")] = 1000,
    threads: params.Threads = None,
) -> None:
    """List the users who are likeliest to buy within the horizon, as for a campaign."""
    from spectrarec.data.horizon import duration_text

    model = output.open(folder, "auto")
    table = model.audience(item or None, k)
    output.deliver(table)
    tell(
        f"About {table['chance'].sum():,.0f} of these {table.height:,} users will buy within "
        f"{duration_text(model.audience_model.horizon)} of the log's end, if the shop goes on "
        "as it has."
    )
