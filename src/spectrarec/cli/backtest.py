"""The `backtest` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spectrarec.cli import params
from spectrarec.cli.inputs import read_log
from spectrarec.cli.output import print_table
from spectrarec.cli.reports import check_reports, write_reports
from spectrarec.cli.sources import Sources, with_sources
from spectrarec.models.registry import DEFAULT_MODEL

if TYPE_CHECKING:
    from spectrarec.studies.backtest.result import Backtest


@with_sources()
def backtest(
    sources: Sources,
    horizon: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="A period's length, as 14d. Default: sized from the log."
        ),
    ] = None,
    periods: Annotated[int | None, typer.Option(min=1, help="Default: 4, if they fit.")] = None,
    k: Annotated[int, typer.Option("-k", min=1, help="Items per list.")] = 10,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Write a page that can be passed round."),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write the figures as .json or .csv.")] = None,
    model: Annotated[str, typer.Option(help="The model to test.")] = DEFAULT_MODEL,
    settings: params.Settings = None,
    exclude_seen: params.ExcludeSeen = None,
    seed: params.Seed = 0,
    threads: params.Threads = None,
    as_json: params.AsJson = False,
) -> None:
    """Show what lists would have held in the log's last periods, beside three simple rules."""
    from spectrarec.studies.backtest import run

    check_reports(report, out, sources.paths)
    result = run.backtest(
        read_log(sources),
        horizon=horizon,
        periods=periods,
        k=k,
        model=model,
        options=params.model_options(settings),
        exclude_seen=exclude_seen,
        seed=seed,
        threads=threads,
        progress=True,
    )
    if as_json:
        print(result.to_json())
    else:
        print_backtest(result)
    write_reports(result, report, out)


def print_backtest(result: Backtest) -> None:
    rows = []
    for period in (*result.periods, result.overall):
        counts, lift = period["segments"]["all"], period["lift"]
        rows.append(
            (
                "all" if period is result.overall else f"{period['start']} to {period['end']}",
                *(f"{count:,}" for count in (counts["purchases"], *counts["hits"].values())),
                f"{lift['ratio']:.2f} ({lift['low']:.2f} to {lift['high']:.2f})" if lift else "-",
            )
        )
    print(f"{result.finding}\nThat is foresight, and not sales that the lists caused.\n")
    print_table(("period", "purchases", *counts["hits"], f"over {result.best_rule}"), rows)
