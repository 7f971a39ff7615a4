"""One source's rows, in the four columns that events have."""

import warnings
from dataclasses import dataclass

import polars as pl

from spectrarec.data.behaviors import RATING_NAMES
from spectrarec.data.events import BEHAVIOR, ITEM, TIME, USER
from spectrarec.data.reading.coding import exact_ids
from spectrarec.data.reading.columns import Choice, choose_columns
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.sources import Input, naming
from spectrarec.data.reading.times import parse_times
from spectrarec.errors import DataWarning, InputError, listing

_FEW_WORDS = 10
_NO_LOGIN = ["", "null", "NULL", "None", "nan", "NaN", "\\N", "(not set)"]


@dataclass(frozen=True, eq=False)
class Rows:
    """`frame` lacks the columns that the source lacks. Times are in microseconds."""

    name: str
    stem: str
    frame: pl.DataFrame
    columns: dict[str, Choice]
    notes: list[str]
    repeated_headers: int


def rows_of_input(source: Input, options: ReadOptions, needed: tuple[str, ...]) -> Rows:
    with naming(source.name):
        chosen = choose_columns(source.table, options, needed)
        names = list(dict.fromkeys(n for choice in chosen.values() for n in choice.columns))
        loaded = source.table.load(names)
        raw = _without_repeated_headers(loaded) if source.table.has_header else loaded
        taken = {role: [raw[name] for name in choice.columns] for role, choice in chosen.items()}
        columns, notes = {}, list(source.table.notes)
        if "user" in taken:
            columns[USER] = _first_filled(taken["user"] + taken.get("anonymous", []))
        if "item" in taken:
            columns[ITEM] = _first_filled(taken["item"])
        if "rating" in taken:
            columns[BEHAVIOR] = _rated(taken["rating"][0], options)
            notes.append(
                f"ratings up to {options.dislike_at:g} are dislike; from {options.like_at:g}, like"
            )
        elif "behavior" in taken:
            columns[BEHAVIOR] = exact_ids(taken["behavior"][0]).cast(pl.String)
        elif len(needed) > 1 and options.behavior_column is None:
            _warn_of_possible_behaviors(source, names)
        if "time" in taken:
            written = _written_times(taken, columns[ITEM])
            times, note = parse_times(written, options.time_format, options.year)
            if times.count():
                columns[TIME] = times
                notes.append(note)
            if "mixed" in note:
                warnings.warn(f"{source.name}: The times are {note}.", DataWarning, stacklevel=2)
    repeated = loaded.height - raw.height
    return Rows(source.name, source.stem, pl.DataFrame(columns), chosen, notes, repeated)


def _without_repeated_headers(raw: pl.DataFrame) -> pl.DataFrame:
    """Files that were joined end to end repeat their header."""
    first = raw.to_series(0)
    if first.dtype != pl.String or not (first == first.name).any():
        return raw
    is_name = (raw[name].cast(pl.String).eq_missing(name) for name in raw.columns[:2])
    return raw.filter(~pl.all_horizontal(is_name))


def _written_times(taken: dict[str, list[pl.Series]], items: pl.Series) -> pl.Series:
    times = taken["time"][0]
    if "date" in taken:
        day = taken["date"][0].cast(pl.String).str.replace(r" 00:00:00(\.0+)?$", "")
        times = day.str.strip_chars() + " " + times.cast(pl.String).str.strip_chars()
    if items.null_count():  # a footer's text is not a time
        times = times.zip_with(items.is_not_null(), times.clear(len(times)))
    return times


def _warn_of_possible_behaviors(source: Input, taken: list[str]) -> None:
    for column in source.table.sample.drop(taken).select(
        pl.col(pl.String, pl.Categorical, pl.Enum)
    ):
        words = column.cast(pl.String).drop_nulls().unique().sort()
        if 1 < len(words) <= _FEW_WORDS and not words.str.contains(r"\d").any():
            message = (
                f"{source.name}: No behaviour column was found, so all rows are one behaviour. If "
                f"{column.name!r} ({listing(words, 3)}) is one, name it with --behavior-column; "
                "if not, give --behavior-column none."
            )
            warnings.warn(message, DataWarning, stacklevel=2)
            return


def _first_filled(columns: list[pl.Series]) -> pl.Series:
    ids = [exact_ids(column) for column in columns]
    if len(ids) == 1:
        return ids[0]
    if not all(column.dtype == ids[0].dtype != pl.String for column in ids):
        ids = [column.cast(pl.String).str.strip_chars().replace(_NO_LOGIN, None) for column in ids]
    return pl.select(pl.coalesce(ids)).to_series()


def _rated(column: pl.Series, options: ReadOptions) -> pl.Series:
    text = column.cast(pl.String).str.strip_chars().replace(["", "NaN", "nan", "NA"], None)
    ratings = text.str.replace(",", ".").cast(pl.Float64, strict=False).fill_nan(None)
    unread = text.filter(ratings.is_null() & text.is_not_null())
    if len(unread):
        raise InputError(f"The rating {unread[0][:40]!r} in {column.name!r} is not a number.")
    level = (ratings > options.dislike_at).cast(pl.UInt32) + (ratings >= options.like_at).cast(
        pl.UInt32
    )
    return pl.Series(RATING_NAMES).gather(level)
