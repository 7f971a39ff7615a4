"""The `spectrarec` command."""

import atexit
import gc
import io
import os
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from spectrarec.cli import (
    backtest,
    demo,
    evaluate,
    inspect,
    migrate,
    placements,
    routine,
    serve,
    studies,
    train,
)
from spectrarec.cli.output import tell
from spectrarec.errors import DataWarning, SpectrarecError
from spectrarec.text import without_passwords
from spectrarec.version import __version__

_TAKE_SEVERAL = ("--user", "--item", "--exclude-seen")
_HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage")

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (
    demo.demo,
    inspect.inspect,
    train.train,
    routine.update,
    routine.forget,
    routine.rollback,
    placements.recommend,
    placements.similar,
    placements.together,
    placements.rerank,
    placements.audience,
    evaluate.evaluate,
    evaluate.export,
    backtest.backtest,
    studies.compare,
    studies.study,
    studies.tune,
    serve.serve,
    migrate.migrate,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """From a shop's log of views, carts and purchases to the items each person will buy next."""


def spread(arguments: list[str]) -> list[str]:
    """`--user a b` becomes `--user a --user b`, once the model folder has been named."""
    if len(arguments) < 2 or arguments[1].startswith("-"):
        return arguments
    spread_out: list[str] = []
    for argument in arguments:
        if (
            len(spread_out) >= 2
            and spread_out[-2] in _TAKE_SEVERAL
            and not argument.startswith("-")
        ):
            spread_out.append(spread_out[-2])
        spread_out.append(argument)
    return spread_out


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    tell(f"Warning: {message}")


def main(arguments: list[str] | None = None) -> None:
    """A user's mistake ends with one message and a non-zero exit."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # ids must survive any locale
        if isinstance(
            sys.stdout.buffer, io.FileIO
        ):  # unbuffered, it would not notice a short write
            sys.stdout = os.fdopen(sys.stdout.fileno(), "w", 1, "utf-8", closefd=False)
    if arguments is None:  # the process is ours
        # Imports make many objects and no garbage. Tracing them again and again, and once more
        # on the way out, would be a quarter of a short command's time.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    # Torch's threads wait for each other by spinning. Beside a busy process, a long spin takes the
    # core from the very thread that is waited for.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    if _HUGE_PAGES.exists():  # with them, torch fills a large new tensor three times as fast
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", DataWarning)
            warnings.showwarning = _show_warning
            app(spread(sys.argv[1:] if arguments is None else arguments), prog_name="spectrarec")
    except SpectrarecError as error:
        sys.exit(without_passwords(f"Error: {error}"))
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        path = f"{error.filename}: " if error.filename else ""
        sys.exit(without_passwords(f"Error: {path}{error.strerror or error}."))
    except MemoryError:
        sys.exit("Error: There is not enough memory. Try fewer events, or a smaller dim.")
