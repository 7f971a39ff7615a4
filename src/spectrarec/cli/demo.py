"""The `demo` command."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spectrarec.cli import params
from spectrarec.cli.backtest import print_backtest
from spectrarec.cli.output import print_table, tell
from spectrarec.cli.precompile import compiling_ahead
from spectrarec.cli.studies import show
from spectrarec.models.registry import create

if TYPE_CHECKING:
    from spectrarec.models.base import Recommender

_MODELS = {
    "hybrid": "the default: a ranker over own events, neighbours, trends, content and spectramb",
    "spectramb": "graphs of views, carts and purchases, from the first paper",
    "pdb4rec": "each user's events in frequency bands, from the second",
    "buy-again": "the user's own purchases",
    "trending": "recent best-sellers, for everyone",
}
_QUICK: dict[str, dict[str, Any]] = {
    "hybrid": {"examples": 2000, "list_size": 32, "epochs": 5},
    "spectramb": {"dim": 64},
    "pdb4rec": {"epochs": 3, "dim": 32, "window": 15},
}
_SHOWN = 5


@compiling_ahead()
def demo(
    report: Annotated[
        Path,
        typer.Option(
            metavar="FILE.html", help="The comparison. The backtest and the model go beside it."
        ),
    ] = Path("spectrarec-demo.html"),
    seed: params.Seed = 0,
    threads: params.Threads = None,
    as_json: params.AsJson = False,
) -> None:
    """Simulate a shop, compare models on it, backtest the default one, and recommend."""
    from spectrarec.data.demo_shop import demo_shop
    from spectrarec.storage.folder import require_replaceable
    from spectrarec.storage.tables import require_table_path
    from spectrarec.studies.backtest.run import backtest
    from spectrarec.studies.compare import compare

    require_table_path(report, (".html",))
    page, folder = (report.with_name(report.stem + end) for end in ("-backtest.html", "-model"))
    require_replaceable(folder)
    say, shop = tell if as_json else print, demo_shop(500, seed=seed)
    say(f"A simulated shop: {shop}.\n\nThese models try to foresee its last weeks' purchases:")
    say("".join(f"  {name:10} {about}\n" for name, about in _MODELS.items()))
    options = _QUICK | {"hybrid": _QUICK["hybrid"] | {"placements": False}}
    results = compare(shop, [*_MODELS], options=options, seeds=1, command="spectrarec demo")
    show(results, report, None, as_json)
    if as_json:
        return
    print("\nA backtest of the default model:")
    result = backtest(shop, periods=3, options=_QUICK["hybrid"], seed=seed)
    print_backtest(result)
    result.report(page)
    tell(f"Wrote {page}.")
    (model := create(**_QUICK["hybrid"]).fit(shop, seed=seed)).save(folder)
    _print_lists(model)
    print("\nWith your own log:  spectrarec train events.csv --items products.csv --out model")
    print("To browse this shop at http://127.0.0.1:8000, run:")
    print(f"  spectrarec serve {shlex.quote(str(folder))}")


def _print_lists(model: Recommender[Any]) -> None:
    import polars as pl

    log = model.log
    user = log.users.text[int(log.history.lengths.argsort()[-len(log.users) // 4])]
    item = int(log.recent_best_sellers[0])
    name, title = log.items.text[item], log.item_names[item]
    for heading, table in {
        f"It recommends to {user}": model.recommend(user, _SHOWN, show="title", explain=True),
        f"With {title} in the cart": model.together(name, _SHOWN, show="title", explain=True),
    }.items():
        print(f"\n{heading}:")
        print_table(
            ("", "item", "why"), table.select("rank", "title", "reason").cast(pl.String).rows(), 3
        )
