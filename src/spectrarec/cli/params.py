"""Arguments that several commands share, and turning them into the library's options."""

import functools
import inspect
import json
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer

from spectrarec.data.behaviors import BehaviorRules
from spectrarec.data.reading.options import ReadOptions
from spectrarec.errors import InputError
from spectrarec.threads import limit_new_pools


def _limit_threads(count: int | None) -> int | None:
    if count is not None:
        limit_new_pools(count)
    return count


Folder = Annotated[Path, typer.Argument(help="A saved model.", metavar="DIR")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Device = Annotated[str, typer.Option(help="auto, cpu or cuda.")]
Seed = Annotated[int, typer.Option(help="On a CPU, the same seed gives the same model.")]
Threads = Annotated[
    int | None,
    typer.Option(min=1, callback=_limit_threads, help="The most threads, in every library."),
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A model option. Repeatable.")
]
Valid = Annotated[
    Path | None, typer.Option(help="Purchases to stop early on, and not to train on.")
]
ExcludeSeen = Annotated[
    list[str] | None,
    typer.Option(
        metavar="BEHAVIOR...",
        help="Hide items the user did this to; or all, or none. "
        "Default: dislikes, returns and, unless people rebuy, the target; for a saved model, "
        "what it was trained with.",
    ),
]
At = Annotated[
    str | None, typer.Option(metavar="TIME", help="The moment of asking, or last-event.")
]
Workers = Annotated[
    int | None, typer.Option(min=1, help="Share the work among this many Ray workers.")
]
Shards = Annotated[
    int | None,
    typer.Option(min=1, help="With --workers: runs of users. Default: one per 2.5 million events."),
]
RayAddress = Annotated[str | None, typer.Option(help="Use this Ray cluster, not a local one.")]

Database = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help="As postgresql://user@host/shop, sqlite:///shop.db or duckdb:///shop.duckdb. "
        "Default: SPECTRAREC_DATABASE.",
        rich_help_panel="Databases",
    ),
]

Command = Callable[..., None]
SET_BY_MODEL = ("target", *BehaviorRules.model_fields)


def gathering(kind: Callable[..., Any], name: str) -> Callable[[Command], Command]:
    """Give a command the parameters of `kind`, and pass it what they make as `name`."""
    added = inspect.signature(kind).parameters.values()

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            gathered = kind(**{p.name: arguments.pop(p.name) for p in added})
            command(**{name: gathered}, **arguments)

        return _with_parameters(wrapper, name, added)

    return decorate


def _with_parameters(wrapper: Command, name: str, added: Iterable[inspect.Parameter]) -> Command:
    """With others in place of the parameter `name`. Typer reads both of these attributes."""
    own = [p for p in inspect.signature(wrapper).parameters.values() if p.name != name]
    parameters = [*own, *(p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in added)]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapper


def with_reading_options(*, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Give a command a flag for each of the reader's options, gathered in `reading`."""
    fields = {
        name: field for name, field in ReadOptions.model_fields.items() if name not in without
    }

    def flag(name: str) -> inspect.Parameter:
        field = fields[name]
        many = get_origin(field.annotation) in (dict, tuple)
        option = typer.Option(
            f"--{name.replace('_', '-')}",
            help=field.description,
            metavar={
                "rename": "OLD=NEW",
                "drop": "BEHAVIOR",
                "drop_item": "ID",
                "cancelled": "STATUS",
            }.get(name),
            rich_help_panel=None if name == "target" else "Reading files",
        )
        kind: Any = list[str] | None if many else field.annotation
        default = None if many else field.default
        keyword = inspect.Parameter.KEYWORD_ONLY
        return inspect.Parameter(name, keyword, default=default, annotation=Annotated[kind, option])

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            given = {name: value for name in fields if (value := arguments.pop(name)) is not None}
            if "rename" in given:
                given["rename"] = pairs(given["rename"], "--rename", "OLD=NEW")
            command(reading=ReadOptions.parse(given), **arguments)

        rules_last = sorted(fields, key=lambda name: name in BehaviorRules.model_fields)
        return _with_parameters(wrapper, "reading", map(flag, rules_last))

    return decorate


def model_options(settings: list[str] | None, config: Path | None = None) -> dict[str, Any]:
    """The TOML file's values, overridden by --set. A dotted key reaches into a table."""
    try:
        options = tomllib.loads(config.read_text("utf-8-sig")) if config else {}
    except ValueError as error:
        raise InputError(f"{config} is not valid TOML: {error}") from None
    for setting in settings or []:
        key, text = _pair(setting, "--set", "KEY=VALUE")
        *tables, name = key.strip().split(".")
        section = options
        for table in tables:
            if not isinstance(section := section.setdefault(table, {}), dict):
                raise InputError(f"--set {key}: {table} is a value, not a table of options.")
        try:
            section[name] = json.loads(text)
        except ValueError:
            section[name] = text
    return options


def pairs(texts: list[str] | None, flag: str, form: str) -> dict[str, str]:
    return dict(_pair(text, flag, form) for text in texts or ())


def _pair(text: str, flag: str, form: str) -> tuple[str, str]:
    left, equals, right = text.partition("=")
    if not (equals and left and right):
        raise InputError(f"{flag} takes {form}, not {text!r}.")
    return left, right
