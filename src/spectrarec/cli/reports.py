"""The --report and --out files of `compare`, `study` and `backtest`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from spectrarec.cli.output import require_apart, tell

if TYPE_CHECKING:
    from spectrarec.studies.backtest.result import Backtest
    from spectrarec.studies.results import Results


def check_reports(report: Path | None, out: Path | None, inputs: Sequence[Path | None]) -> None:
    """Before any time is spent."""
    from spectrarec.storage.tables import require_table_path
    from spectrarec.studies.outputs import PAGE_SUFFIXES, RESULT_SUFFIXES

    for path, suffixes in ((report, PAGE_SUFFIXES), (out, RESULT_SUFFIXES)):
        if path:
            require_table_path(path, suffixes)
            require_apart(path, inputs)


def write_reports(result: Backtest | Results, report: Path | None, out: Path | None) -> None:
    for path, write in ((out, result.write), (report, result.report)):
        if path:
            write(path)
            tell(f"Wrote {path}.")
