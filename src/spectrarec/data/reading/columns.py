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
    chooser = _Chooser(table, options)
    if table.has_header:
        chooser.by_names()
    else:
        chooser.without_header(needed)
    for role in needed:
        if role not in chooser.chosen:
            raise InputError(
                f"No {role} column was found among {listing(table.sample.columns, 30)}. "
                f"Call it {role}_id, or name it with --{role}-column."
            )
    return chooser.chosen


class _Chooser:
    """Starts from the columns that the user named, and fills the other roles."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self.sample, self.options = table.sample, options
        given = {role: name for role in USUAL_NAMES if (name := options.column_for(role))}
        self.chosen = {
            role: Choice((_named(table, role, name),), "as given")
            for role, name in given.items()
            if name.lower() != "none"
        }
        self.declined = set(given) - set(self.chosen) | ({"time"} if options.row_order else set())

    def by_names(self) -> None:
        for role in filter(self._wants, ("user", "anonymous", "item", "behavior", "time")):
            if columns := _usual(self._free(), role, with_session="user" not in self.chosen):
                self.chosen[role] = Choice(columns, "by its name")
        if "anonymous" in self.chosen and "user" not in self.chosen:
            self.chosen["user"] = self.chosen.pop("anonymous")
        for role in ("time", "behavior"):
            found = [
                n for n in self._free() if _fits_despite_name(role, self.sample[n], self.options)
            ]
            self._take(role, found, "by its values")
        self._take("rating", [*_usual(self._free(), "rating", False)], "by its name")
        if "time" in self.chosen and self._holds_clock_times(self.chosen["time"].columns[0]):
            dates = [n for n in self._free() if "date" in plain_name(n) or plain_name(n) == "day"]
            self._take("date", dates, "beside a time of day")

    def without_header(self, needed: tuple[str, ...]) -> None:
        def filled() -> list[str]:
            return [name for name in self._free() if self.sample[name].count()]

        # The first two columns may be any numbers, because they are usually the ids.
        later = filled()[2 - len({"user", "item"} & set(self.chosen)) :]
        for role, fits in (
            ("time", looks_like_times),
            ("behavior", _has_behaviors),
            ("rating", _has_ratings),
        ):
            found = [name for name in filled() if fits(self.sample[name], name in later)]
            self._take(role, found[::-1], "by its values")
        for role in needed:
            self._take(role, filled(), "by its position")

    def _wants(self, role: str) -> bool:
        """Behaviours come from one column: of names, or else of ratings."""
        rivals = {"behavior", "rating"} if role in ("behavior", "rating") else {role}
        return role not in self.declined and not rivals & set(self.chosen)

    def _take(self, role: str, columns: list[str], why: str) -> None:
        if columns and self._wants(role):
            self.chosen[role] = Choice((columns[0],), why)

    def _free(self) -> list[str]:
        taken = {column for choice in self.chosen.values() for column in choice.columns}
        return [
            n for n, dtype in self.sample.schema.items() if n not in taken and not dtype.is_nested()
        ]

    def _holds_clock_times(self, name: str) -> bool:
        return bool(_text(self.sample[name]).str.contains(_CLOCK).any())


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
    if len(names) > _MOST_BEHAVIORS:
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
