"""A backtest's result, as a table, as JSON and as a page."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import polars as pl

from spectrarec.studies.backtest.figures import RULES
from spectrarec.studies.outputs import write_page, write_result
from spectrarec.studies.pages import render_page


@dataclass(frozen=True, repr=False)
class Backtest:
    """A purchase is one user buying one item in one period. A hit is one that their list held."""

    finding: str
    model: str
    k: int
    horizon_days: float
    simulated: bool
    lists_repeats: bool
    best_rule: str
    overall: dict[str, Any]
    periods: list[dict[str, Any]]
    examples: list[dict[str, Any]]

    def __repr__(self) -> str:
        return f"<Backtest{' on simulated data' * self.simulated}: {self.finding}>"

    def to_frame(self) -> pl.DataFrame:
        """A row for each period, segment and model; `period` is "all" for the totals."""
        periods = {str(n): each for n, each in enumerate(self.periods, 1)} | {"all": self.overall}
        return pl.DataFrame(
            [
                {
                    "period": name,
                    "start": period["start"],
                    "end": period["end"],
                    "segment": segment,
                    "model": model,
                    "purchases": counts["purchases"],
                    "hits": hits,
                    "revenue": counts["revenue"],
                    "revenue_held": counts["revenue_held"][model],
                }
                for name, period in periods.items()
                for segment, counts in period["segments"].items()
                for model, hits in counts["hits"].items()
            ]
        )

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=1)

    def write(self, path: str | Path) -> None:
        """Write all of it to a .json file, or the table to a .csv file."""
        write_result(self, Path(path))

    def report(self, path: str | Path) -> None:
        """Write one page that needs no network, and names no user."""
        page = render_page("backtest/report.html.jinja", **asdict(self), rules=RULES)
        write_page(page, Path(path))
