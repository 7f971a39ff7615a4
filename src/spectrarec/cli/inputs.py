"""Reading a command's event files."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spectrarec.cli.output import tell
from spectrarec.cli.sources import Sources
from spectrarec.data.reading.options import ReadOptions
from spectrarec.errors import InputError
from spectrarec.text import quoted

if TYPE_CHECKING:
    from spectrarec.data.events import EventLog
    from spectrarec.data.reading.assembly import Reading


def read_log(sources: Sources, result: Reading | None = None) -> EventLog:
    """Of the sources, or of what has been read from them, with a few words about it."""
    from spectrarec.data.reading.reader import require_target
    from spectrarec.data.summary import stray_times

    result = result or sources.read()
    log = require_target(result)
    # Shards of one export have the same columns, so each choice is told once.
    taken = {
        ", ".join(
            f"{role} = {' / '.join(c.columns)}" for role, c in each.columns.items()
        ): each.name
        for each in result.inputs[::-1]
    }
    for columns, name in reversed(taken.items()):
        tell(f"Columns of {name}: {columns}.")
    for note in dict.fromkeys(n for each in result.inputs for n in each.notes if "every row" in n):
        tell(f"Note: there is {note}.")
    if dropped := ", ".join(f"{count:,} {why}" for why, count in result.dropped.items()):
        tell(f"Note: rows left out: {dropped}.")
    if result.fees:
        tell(f"Note: {quoted(result.fees)} seem to be postage or fees. --drop-item leaves one out.")
    for note in result.notes:
        tell(f"Note: {note}.")
    if strays := stray_times(log):
        tell(f"Note: {strays}")
    tell(f"Read {log}.")
    log = sources.completed(log)
    if log.catalogue is not None:
        tell(catalogue_text(log.catalogue.summary(log.item_events > 0)))
    return log


def catalogue_text(summary: dict[str, Any]) -> str:
    columns = ", ".join(f"{role} = {name}" for role, name in summary["columns"].items())
    return (
        f"The catalogue has {summary['items']:,} items ({columns}). Without events: "
        f"{summary['only_in_catalogue']:,}. Out of stock: {summary['out_of_stock']:,}. "
        f"In the log alone: {summary['only_in_log']:,}."
    )


def read_part(part: str, given: Path | None, sources: Sources, log: EventLog) -> EventLog | None:
    """The `valid` or `test` events: from the file given, or from a benchmark folder's own."""
    from spectrarec.data.reading.files import published_split
    from spectrarec.data.reading.reader import read_related

    if given is None and (given := published_split(sources.files, part)):
        tell(f"Note: {given} is the folder's published {part} split.")
    return None if given is None else read_related(given, log, part, sources.reading)


def read_id_list(
    path: Path | None,
    role: str,
    log: EventLog,
    reading: ReadOptions,
    guests: Iterable[str | None] = (),
) -> list[str] | None:
    """The users or items in a file. If the model knows none of them, that is a mistake."""
    from spectrarec.data.ids import none_known
    from spectrarec.data.reading.reader import read_ids

    if path is None:
        return None
    ids, known = read_ids(path, role, log, reading), log.users if role == "user" else log.items
    if ids and (known.find(ids) < 0).all() and set(ids).isdisjoint(guests):
        raise InputError(
            f"{none_known(str(path), ids, known)} "
            f"If the column is wrong, name it with --{role}-column."
        )
    return ids
