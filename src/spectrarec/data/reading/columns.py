"""Which column plays which role, and why."""

from dataclasses import dataclass

import polars as pl

from spectrarec.data.behaviors import clean_name, guess_target
from spectrarec.data.reading.names import USUAL_NAMES, plain_name
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.table import Table
from spectrarec.data.reading.times import looks_like_times
from spectrarec.errors import InputError, listing

_MOST_BEHAVIORS = 50
_BEHAVIOR_WORDS = frozenset(
    {"view", "pv", "click", "cart", "addtocart", "add_to_cart", "view_item"}
)
_CLOCK = r"^\s*\d{1,2}:\d{2}(:\d{2}(\.\d+)?)?\s*([AaPp][Mm])?\s*$"


@dataclass(frozen=True)
class Choice:
    """Of several columns, the first that is filled in a row counts."""

    columns: tuple[str, ...]
    why: str


def choose_columns(
    table: Table, options: ReadOptions, needed: tuple[str, ...]
) -> dict[str, Choice]:
    """By role: user, anonymous, item, behavior, rating, time, and the date beside a clock time."""
    sample = table.sample
    given = {role: name for role in USUAL_NAMES if (name := options.column_for(role))}
    chosen = {
        role: Choice((_named(table, role, name),), "as given")
        for role, name in given.items()
        if name.lower() != "none"
    }

    def free() -> list[str]:
        taken = {column for choice in chosen.values() for column in choice.columns}
        return [
            name
            for name in sample.columns
            if name not in taken and not sample[name].dtype.is_nested()
        ]

    open_roles = [role for role in USUAL_NAMES if role not in given]
    if "rating" in chosen:
        open_roles = [role for role in open_roles if role != "behavior"]
    if options.row_order:
        open_roles = [role for role in open_roles if role != "time"]
    for role in open_roles if table.has_header else []:
        if columns := _usual(free(), role, with_session="user" not in chosen):
            chosen[role] = Choice(columns, "by its name")
    if "anonymous" in chosen and "user" not in chosen:
        chosen["user"] = chosen.pop("anonymous")
    if not table.has_header:
        # A third column is the first that may be a number without being an id.
        filled = [name for name in free() if sample[name].null_count() < sample.height]
        later = filled[2 - len({"user", "item"} & set(chosen)) :]
    for role, fits in (
        ("time", looks_like_times),
        ("behavior", _has_behaviors),
        ("rating", _has_ratings),
    ):
        if (
            role in open_roles
            and role not in chosen
            and (role == "time" or "behavior" not in chosen)
        ):
            if table.has_header:
                found = [n for n in free() if _fits_despite_name(role, sample[n], options)]
            else:
                found = [n for n in free() if n in filled and fits(sample[n], n in later)]
            if found:
                chosen[role] = Choice(
                    (found[0] if table.has_header else found[-1],), "by its values"
                )
    for role in needed:
        if (
            role not in chosen
            and not table.has_header
            and (left := [n for n in free() if n in filled])
        ):
            chosen[role] = Choice((left[0],), "by its position")
        if role not in chosen:
            raise InputError(
                f"No {role} column was found among {listing(sample.columns, 30)}. "
                f"Call it {role}_id, or name it with --{role}-column."
            )
    if "behavior" in chosen and "rating" not in given:
        chosen.pop("rating", None)
    if "time" in chosen and _text(sample[chosen["time"].columns[0]]).str.contains(_CLOCK).any():
        dates = [name for name in free() if "date" in plain_name(name) or plain_name(name) == "day"]
        if dates:
            chosen["date"] = Choice((dates[0],), "beside a time of day")
    return chosen


def _named(table: Table, role: str, given: str) -> str:
    columns = table.sample.columns
    if given in columns:
        return given
    if given.isdigit() and 1 <= int(given) <= len(columns):
        return columns[int(given) - 1]
    for name in columns:
        if plain_name(given) in (plain_name(name), plain_name(name.replace("/", ""))):
            return name
    raise InputError(
        f"There is no column {given!r} for --{role}-column. "
        f"The columns, counted from 1, are {listing(columns, 30)}."
    )


def _usual(columns: list[str], role: str, with_session: bool) -> tuple[str, ...]:
    for usual in USUAL_NAMES[role].split():
        found = tuple(name for name in columns if plain_name(name) == usual)
        # A session stands for the user only in a log that has nothing better.
        if found and (with_session or not usual.startswith("session")):
            return found if role == "item" else (min(found, key=lambda name: name.count("/")),)
    return ()


def _fits_despite_name(role: str, column: pl.Series, options: ReadOptions) -> bool:
    """Missing a behaviour column would turn views into purchases, so values are asked too."""
    if role == "time":
        hinted = any(word in plain_name(column.name) for word in ("time", "date"))
        return column.dtype.is_temporal() or looks_like_times(column, numbers=hinted)
    names = [clean_name(value) for value in _text(column).unique()]
    if role != "behavior" or len(names) > _MOST_BEHAVIORS:
        return False
    named = {*_BEHAVIOR_WORDS, *options.rename, clean_name(options.target or "buy")}
    return any(guess_target([name]) or (name in named and not name.isdigit()) for name in names)


def _has_behaviors(column: pl.Series, numbers: bool) -> bool:
    values = _text(column)
    return (
        numbers
        and 0 < values.n_unique() <= _MOST_BEHAVIORS
        and not values.str.contains(r"\d").any()
    )


def _has_ratings(column: pl.Series, numbers: bool) -> bool:
    values = _text(column).cast(pl.Float64, strict=False)
    in_range = values.is_between(0.5, 5).fill_null(False).all()
    return numbers and bool(in_range) and values.n_unique() > 1 and bool((values >= 4).any())


def _text(column: pl.Series) -> pl.Series:
    text = column.cast(pl.String, strict=False).str.strip_chars()
    return text.filter(text != "")
