"""The rows' behaviours: from a column, from ratings or from a file's name; and their order."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from spectrarec.arrays import Ints
from spectrarec.data.behaviors import RATING_NAMES, clean_name, guess_target, kind_in, kind_of
from spectrarec.data.reading.coding import MISSING, Coded
from spectrarec.data.reading.options import ReadOptions
from spectrarec.errors import InputError
from spectrarec.text import quoted

_MOST_BEHAVIORS = 100

_SCALES = (1, 5, 10)
_DISLIKE_SHARE, _LIKE_SHARE = 0.4, 0.8  # of the scale
# Names of the parts of one export.
_PART = re.compile(
    r".*\d.*|(sheet|data|export|events?|log|part|train|valid\w*|test|all|new|old|copy|"
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*|[\W_])*"
)


def from_ratings(column: Coded, options: ReadOptions) -> tuple[Coded, ReadOptions]:
    """With the options that now hold the thresholds, so that later files get the same."""
    ratings = column.numbers("rating")
    top = np.nanmax(ratings, initial=1)
    scale = next((scale for scale in _SCALES if top <= scale), None)
    if scale is None and None in (options.dislike_at, options.like_at):
        raise InputError(
            f"Ratings go up to {top:g}, which is no usual scale. Give --dislike-at and --like-at."
        )
    if (
        scale != 1
        and (ratings == 0).any()
        and options.zero_rating == "ask"
        and options.dislike_at is None
    ):
        raise InputError(
            "Some ratings are 0, which may mean that the item was not rated. "
            "Give --zero-rating unrated or --zero-rating lowest."
        )
    usual = {"dislike_at": _DISLIKE_SHARE * (scale or 0), "like_at": _LIKE_SHARE * (scale or 0)}
    options = ReadOptions.parse(usual | options.model_dump(exclude_none=True))
    low, high = np.array([options.dislike_at, options.like_at])
    level = (ratings > low).astype(np.int32) + (ratings >= high)
    level[np.isnan(ratings)] = MISSING
    level[(ratings == 0) & (options.zero_rating == "unrated")] = RATING_NAMES.index("neutral")
    return Coded(pl.Series(RATING_NAMES), level), options


def from_names(stems: Sequence[str], options: ReadOptions) -> list[str]:
    """The behaviour of each file or sheet. Names count only if they plainly are behaviours."""
    target = clean_name(options.target or "buy")
    told = (
        {target, *options.rename, *options.drop}
        if options.target or options.rename or options.drop
        else set()
    )
    kinds = [kind_of(stem) or kind_in(stem) for stem in stems]
    plain = any(kind not in (None, "buy") for kind in kinds) or (len(stems) > 1 and told & {*stems})
    if options.behavior_column == "none" or (len(stems) == 1 and options.target):
        return [target] * len(stems)
    unclear = [
        s
        for s, kind in zip(stems, kinds, strict=True)
        if not kind and s not in told and s != "train"
    ]
    if not plain and "buy" in kinds:  # beside `orders`, `Sheet2` is more orders, but `seen` is not
        unclear = [stem for stem in unclear if not _PART.fullmatch(stem)]
    if unclear and any(kinds):
        raise InputError(
            f"It is not clear which behaviour the rows of {quoted(unclear)} are. Say so with "
            f"--rename {unclear[0]}=BEHAVIOR; or, if all rows are purchases, give "
            "--behavior-column none."
        )
    if not plain:
        return [target] * len(stems)
    if options.row_order and len(stems) > 1:
        raise InputError("--row-order cannot order behaviours that are in separate files.")
    names = [
        stem if kind_of(stem) or stem in told else kind or target
        for stem, kind in zip(stems, kinds, strict=True)
    ]
    # `orders` and `orders (1)` are one behaviour.
    first = dict(zip(kinds[::-1], names[::-1], strict=True))
    return [first[kind] if kind == "buy" else name for name, kind in zip(names, kinds, strict=True)]


def with_ratings(columns: dict[str, Coded], options: ReadOptions) -> ReadOptions:
    """Replace the ratings in `columns` by behaviours. The options returned hold the thresholds."""
    rated, options = from_ratings(columns.pop("rating"), options)
    columns["behavior"] = columns["behavior"].or_else(rated) if "behavior" in columns else rated
    return options


def clean_names(names: pl.Series) -> pl.Series:
    if len(names) > 20 * _MOST_BEHAVIORS:
        raise InputError(_too_many(names.to_list()))
    return pl.Series([clean_name(name) or None for name in names], dtype=pl.String)


def _too_many(names: list[str]) -> str:
    return (
        f"The behaviour column has {len(names):,} different values ({quoted(names, 4)}). "
        "Name the right one with --behavior-column, or lessen them with --rename and --drop."
    )


def in_order(
    column: Coded, options: ReadOptions, notes: list[str], related: bool
) -> tuple[tuple[str, ...], Ints, str | None]:
    """The behaviours in order, the position of each value's, and why there is no target, if so."""
    counts = {
        name: count for name, count in zip(column.values, column.counts, strict=True) if count
    }
    names = sorted(counts, key=lambda name: (-counts[name], name))
    if len(names) > _MOST_BEHAVIORS:
        raise InputError(_too_many(names))
    found = ", ".join(f"{name!r} ({counts[name]:,})" for name in names)
    target, problem = options.target and clean_name(options.target), None
    if not target:
        target = guess_target(names)
        if target:
            notes.append(f"the target is taken to be {target!r}")
        else:
            problem = f"Say which behaviour to predict with --target. The behaviours are {found}."
    elif target not in names and not related:
        target = options.apply(target)
        if target not in names:
            problem = f"There are no {options.target!r} events. The behaviours are {found}."
    if not problem:
        names = [name for name in names if name != target] + [str(target)]
    position = np.array([names.index(n) if n in names else -1 for n in column.values], np.int16)
    return tuple(names), position, problem
