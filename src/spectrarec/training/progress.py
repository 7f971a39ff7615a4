"""The progress bar, on standard error."""

from types import TracebackType
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from spectrarec.training.run import Epoch, Run


class TrainingProgress:
    """A bar in a terminal; a line per epoch in a log file."""

    def __init__(self, run: Run, metric: str) -> None:
        self._stage, self._metric, self._note = run.stage, metric, ""
        self._console = Console(stderr=True, quiet=not run.progress, highlight=False)
        self._bar = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            TimeElapsedColumn(),
            console=self._console,
            disable=not (run.progress and self._console.is_terminal),
            refresh_per_second=4,
            transient=True,
        )
        self._task = self._bar.add_task(run.stage)

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *error: type[BaseException] | BaseException | TracebackType | None) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def step(self, epoch: int, done: int, total: int) -> None:
        description = f"{self._stage}: epoch {epoch}{self._note}"
        self._bar.update(self._task, description=description, completed=done, total=total + 1)

    def finish(self, epoch: Epoch) -> None:
        self._note = f", loss {epoch.loss:.4f}"
        if epoch.validation is not None:
            self._note += f", validation {self._metric} {epoch.validation:.4f}"
        if self._bar.disable:
            line = f"{self._stage}: epoch {epoch.number}{self._note} ({epoch.seconds:.1f} s)"
            self._console.print(line, soft_wrap=True)
