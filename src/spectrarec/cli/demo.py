"""The `demo` command."""

from pathlib import Path
from typing import Annotated

import typer

from spectrarec.cli import params
from spectrarec.cli.output import print_table, tell
from spectrarec.cli.studies import show
from spectrarec.models.registry import create

_MODELS = {
    "popular": "the best-sellers, for everyone",
    "recent": "what the user touched but has not bought",
    "itemknn": "items that go with the user's own",
    "spectramb": "graphs of views, carts and purchases",
    "sasrec": "the user's events, read in order",
    "hybrid": "the default: a ranker over own events, item neighbours, trends and spectramb",
}
_SAMPLE_USERS = 2
_SHOWN = 5


def demo(
    report: Annotated[
        Path, typer.Option(metavar="FILE.html", help="Where the report goes.")
    ] = Path("spectrarec-demo.html"),
    seed: params.Seed = 0,
    threads: params.Threads = None,
    as_json: params.AsJson = False,
) -> None:
    """Simulate a shop, compare models on it, and recommend."""
    import polars as pl

    from spectrarec.data.simulate import simulate_shop
    from spectrarec.storage.tables import require_table_path
    from spectrarec.studies.compare import compare

    require_table_path(report, (".html",))
    say = tell if as_json else print
    shop = simulate_shop(users=1000, items=400, seed=seed)
    say(f"A simulated shop: {shop}.")
    say("Each user's last purchase is hidden, and these models try to predict it:")
    say("".join(f"  {name:10} {about}\n" for name, about in _MODELS.items()))
    quick = {"sasrec": {"epochs": 10}, "hybrid": {"examples": 2500}}
    results = compare(
        shop,
        [*_MODELS],
        options=quick,
        split="last",
        seeds=1,
        progress=True,
        command="spectrarec demo",
    )
    say("")
    show(results, report, None, as_json)
    if as_json:
        return
    model, events = create(**quick["hybrid"]).fit(shop), shop.to_frame()
    for user in shop.users.text[:_SAMPLE_USERS]:
        latest = events.filter(pl.col("user_id") == user).tail(_SHOWN)
        did = ", ".join(f"{row['behavior']} {row['item_id']}" for row in latest.to_dicts())
        print(f"\nThe latest events of {user}: {did}. The default model recommends:")
        rows = model.recommend([user], _SHOWN, at="last-event", explain=True).to_dicts()
        print_table(
            ("", "item", "why"), [(str(r["rank"]), r["item_id"], r["reason"]) for r in rows], left=3
        )
    print("\nNow with your own log:  spectrarec train events.csv --target buy --out model")
