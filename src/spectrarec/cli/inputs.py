"""Reading a command's event files."""

from pathlib import Path
from typing import TYPE_CHECKING

from spectrarec.cli.output import tell
from spectrarec.data.reading.options import ReadOptions

if TYPE_CHECKING:
    from spectrarec.data.events import EventLog


def read_log(files: list[Path], reading: ReadOptions) -> "EventLog":
    from spectrarec.data.reading.reader import read, require_target

    result = read(files, reading)
    log = require_target(result)
    for note in result.notes:
        tell(f"Note: {note}.")
    tell(f"Read {log}.")
    return log


def read_part(
    part: str, given: Path | None, files: list[Path], log: "EventLog", reading: ReadOptions
) -> "EventLog | None":
    """The `valid` or `test` events: from the file given, or from a benchmark folder's own."""
    from spectrarec.data.reading.reader import read_related
    from spectrarec.data.reading.sources import published_split

    if given is None and (given := published_split(files, part)):
        tell(f"Note: {given} is the folder's published {part} split.")
    return None if given is None else read_related(given, log, part, reading)
