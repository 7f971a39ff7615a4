"""The reader's entrances."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from spectrarec.data.behaviors import clean_name
from spectrarec.data.changes import with_catalogue
from spectrarec.data.events import EventLog
from spectrarec.data.ids import Vocabulary
from spectrarec.data.reading.assembly import Reading, assemble, warn_of_losses
from spectrarec.data.reading.columns import Chooser
from spectrarec.data.reading.files import Inputs, naming, published_split
from spectrarec.data.reading.inputs import open_rows
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.rows import load_rows
from spectrarec.errors import InputError

_NEEDED = ("user", "item")


def read_events(source: Any, target: str | None = None, **options: Any) -> EventLog:
    """Read files, a folder, or a Polars, pandas or Arrow table into one event log.

    Args:
        source: Paths, patterns or folders; a table; a dict of columns; or a list of rows.
        target: The behaviour to predict. By default, an unmistakable name for a purchase.
        **options: Those of the command line, where a file does not speak for itself:
            `user_column`, `item_column`, `behavior_column`, `time_column`, `rating_column`,
            `order_column`, `quantity_column`, `price_column`, `status_column`, `device_column`,
            `header`, `time_format`, `year`, `row_order`, `encoding`, `separator`, `rename`,
            `drop`, `drop_item`, `cancelled`, `dislike_at`, `like_at` and `zero_rating`.
    """
    if isinstance(source, EventLog):
        if not options and (target is None or clean_name(target) == source.target):
            return source
        options = {"target": target or source.target, **options}
        reading = read(source.to_frame(), ReadOptions.parse(options))
        log = require_target(reading)
        return replace(
            log if source.catalogue is None else with_catalogue(log, source.catalogue),
            users=Vocabulary(log.users.ids, source.users.aliases),
            columns=source.columns,
            reading=source.reading,
            mode=source.mode,
            rules=source.rules.then(reading.log.rules),
            simulated=source.simulated,
            dated=source.dated and log.dated,
        )
    return require_target(read(source, ReadOptions.parse({"target": target, **options})))


def read(source: Any, options: ReadOptions) -> Reading:
    """The log, with an account of how it was read."""
    return assemble(open_rows(source, options, _NEEDED, {}), options)


def require_target(reading: Reading) -> EventLog:
    if reading.target_problem:
        raise InputError(reading.target_problem)
    warn_of_losses(reading)
    return reading.log


def read_related(
    source: Any, log: EventLog, part: str, options: ReadOptions | None = None
) -> EventLog:
    """The `valid` or `test` events, with the target and the behaviour rules of `log`."""
    if isinstance(source, EventLog):
        return source
    options = options_like(log, options)
    if published_split(source, "valid") or published_split(source, "test"):
        folder, source = source, published_split(source, part)
        if source is None:
            raise InputError(f"The benchmark folder {folder} has no {part} file.")
    return require_target(
        assemble(open_rows(source, options, _NEEDED, log.columns), options, related=True)
    )


def read_ids(
    source: Any, role: str, log: EventLog, options: ReadOptions | None = None
) -> list[str]:
    """The ids in a table's `user` or `item` column, which is by default the one that `log` had."""
    wanted = {"encoding", "separator", "header", f"{role}_column"}
    options = ReadOptions.parse(options.model_dump(include=wanted) if options else {})
    inputs, ids = Inputs(options), []
    inputs.add(source)
    for each in inputs.found:
        with naming(each.name):
            remembered = {
                r: name for r, name in log.columns.items() if r == role and each.table.has_header
            }
            choice = Chooser(each.table, options, (role,), remembered).chosen[role]
            if choice.why == "by its position":
                raise InputError(f"Its first line must name the column: {role}_id.")
            column = load_rows(each.name, each.table, {role: choice}, options).columns[role]
        ids += column.values[column.codes[~column.missing]].to_list()
    return ids


def holds_events(path: Path) -> bool:
    """Whether a file could be trained on. Lists, which have a rank and a score, are not events."""
    inputs = Inputs(ReadOptions())
    try:
        inputs.add(path)
        for each in inputs.found:
            Chooser(each.table, inputs.options, _NEEDED, {})
    except InputError:
        return False
    return any(not {"rank", "score"} <= {*each.table.sample.columns} for each in inputs.found)


class _OptionsOfModel(ReadOptions):
    earlier_format: str | None = None

    def likely_time_format(self) -> str | None:
        return self.earlier_format


def options_like(log: EventLog, options: ReadOptions | None) -> ReadOptions:
    """With the log's rules, its target, and its order of day and month."""
    given = {} if options is None else options.model_dump(exclude_defaults=True)
    kept = {"target": log.target, "earlier_format": log.reading.get("earlier_format")}
    return _OptionsOfModel.parse(log.rules.model_dump() | given | kept)
