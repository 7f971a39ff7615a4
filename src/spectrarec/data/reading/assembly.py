"""The rows of all sources, as one event log and an account of every row."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from spectrarec.arrays import Ints, Mask
from spectrarec.data.behaviors import clean_name, guess_target, require_behaviors
from spectrarec.data.events import BEHAVIOR, ITEM, TIME, USER, EventLog
from spectrarec.data.histories import DAY, SECOND, Histories
from spectrarec.data.ids import Vocabulary
from spectrarec.data.reading.coding import Coded, clean_ids
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.rows import Rows
from spectrarec.data.reading.sources import HELD_OUT
from spectrarec.errors import DataWarning, InputError, listing

_MOST_BEHAVIORS = 100


@dataclass(frozen=True, eq=False)
class Reading:
    """Rows read = events kept + rows dropped. A nested event counts once for each of its items."""

    log: EventLog
    sources: list[Rows]
    rows: int
    dropped: dict[str, int]
    notes: list[str]
    target_problem: str | None  # set if no target could be chosen; the log's is then arbitrary


def assemble(sources: list[Rows], options: ReadOptions, related: bool = False) -> Reading:
    """`related` events are a model's validation or test, where the target may be absent."""
    notes: list[str] = []
    frame = _joined(sources, options, notes)
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        columns = frame.select(USER, ITEM, BEHAVIOR).get_columns()
        user, item, named = pool.map(Coded.of, columns, (clean_ids, clean_ids, _clean_names))
    for source in sources:
        if len(sources) > 1 and source.stem == "test" and not related:
            message = f"{source.name} is read too. Test purchases must not be trained on."
            warnings.warn(message, DataWarning, stacklevel=2)
    if not related:
        require_behaviors([*options.rename], named.values.to_list(), "--rename")
    if options.row_order:
        frame = frame.with_columns((pl.int_range(frame.height) * SECOND).alias(TIME))
        notes.append("the order of the rows is taken as the time")
    timed = TIME in frame
    renamed = [options.apply(name) for name in named.values]
    if not related:
        require_behaviors(options.drop, [*named.values, *options.rename.values()], "--drop")
    faults = {
        "empty": user.missing & item.missing & named.missing,
        "no user": user.missing,
        "no item": item.missing,
        "no behaviour": named.missing,
        "behaviour dropped on request": np.array([name is None for name in [*renamed, ""]])[
            named.codes
        ],
        "no time": frame[TIME].is_null().to_numpy() if timed else np.zeros(frame.height, bool),
    }
    keep, dropped = _account(faults)
    dropped["repeated header"] = sum(source.repeated_headers for source in sources)
    if not keep.any():
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items() if count)
        raise InputError(f"{sources[0].name}: There are no events in it ({reasons or 'no rows'}).")
    rows = slice(None) if keep.all() else np.flatnonzero(keep)

    behaviors, position, problem = _behaviors(renamed, named.codes[rows], options, notes, related)
    time = frame[TIME].fill_null(0).to_numpy()[rows] if timed else np.zeros(keep.sum(), np.int64)
    behavior = position.take(named.codes[rows])
    history = Histories.collect(
        len(user.values), user.codes[rows], item.codes[rows], behavior, time
    )
    # With dates but no hours, the same view twice is two views, not one row logged twice.
    whole_days = (
        timed and not ((time[:1000] - time[0]) % DAY).any() and not ((time - time[0]) % DAY).any()
    )
    history = history.without_repeats(whole_days and history.behavior != len(behaviors) - 1)
    dropped["duplicate"] = len(time) - len(history.item)
    users, items = (
        Vocabulary(c.values.cast(frame[n].dtype)) for c, n in ((user, USER), (item, ITEM))
    )
    log = EventLog(users, items, behaviors, history, timed, options.rules).compact()
    # The rows themselves are no longer needed.
    sources = [replace(source, frame=source.frame.clear()) for source in sources]
    dropped = {reason: count for reason, count in dropped.items() if count}
    return Reading(log, sources, len(log) + sum(dropped.values()), dropped, notes, problem)


def warn_of_losses(reading: Reading) -> None:
    lost = [
        f"{n:,} with {reason}" for reason, n in reading.dropped.items() if reason.startswith("no ")
    ]
    if lost:
        message = f"Of {reading.rows:,} rows, these are left out: {', '.join(lost)}."
        warnings.warn(message, DataWarning, stacklevel=3)


def _joined(sources: list[Rows], options: ReadOptions, notes: list[str]) -> pl.DataFrame:
    frames = []
    for source in sources:
        frame = source.frame
        if BEHAVIOR not in frame:
            own_name = len(sources) > 1 and source.stem not in ("", "train", *HELD_OUT)
            if own_name and options.row_order and options.behavior_column != "none":
                raise InputError("--row-order cannot order behaviours that are in separate files.")
            name = (
                source.stem
                if own_name and options.behavior_column != "none"
                else options.target or "buy"
            )
            frame = frame.with_columns(pl.lit(name).alias(BEHAVIOR))
            notes.append(f"{source.name} has no behaviour column, so every row is {name!r}")
        frames.append(frame)
    frames = [frame for frame in frames if frame.height] or frames[:1]
    if len({TIME in frame for frame in frames}) > 1 and not options.row_order:
        timeless = listing(s.name for s in sources if TIME not in s.frame and s.frame.height)
        raise InputError(
            f"Some files have times and some do not ({timeless}). Add the missing times, "
            "or ignore all of them with --time-column none."
        )
    return pl.concat(frames, how="diagonal_relaxed")


def _clean_names(names: pl.Series) -> pl.Series:
    if len(names) > 20 * _MOST_BEHAVIORS:
        raise InputError(_too_many(names.to_list()))
    return pl.Series([clean_name(name) or None for name in names], dtype=pl.String)


def _too_many(names: list[str]) -> str:
    return (
        f"The behaviour column has {len(names):,} different values ({listing(names, 4)}). "
        "Name the right one with --behavior-column, or lessen them with --rename and --drop."
    )


def _account(faults: dict[str, Mask]) -> tuple[Mask, dict[str, int]]:
    """Each dropped row counts under its first fault."""
    keep, dropped = np.ones(len(faults["empty"]), bool), {}
    for reason, marks in faults.items():
        dropped[reason] = int(np.count_nonzero(keep & marks))
        keep &= ~marks
    return keep, dropped


def _behaviors(
    renamed: list[str | None], codes: Ints, options: ReadOptions, notes: list[str], related: bool
) -> tuple[tuple[str, ...], Ints, str | None]:
    """The behaviours in order, the position of each code's, and why there is no target, if so."""
    counts: dict[str, int] = {}
    for name, count in zip(renamed, np.bincount(codes, minlength=len(renamed)), strict=True):
        if name is not None and count:
            counts[name] = counts.get(name, 0) + count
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
    position = np.array([names.index(name) if name in names else -1 for name in renamed], np.int16)
    return tuple(names), position, problem
