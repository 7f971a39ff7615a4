"""Reading event files on a cluster. Ray Data shuffles their rows by user, and the usual reader
then makes a log of each part.

What the reader decides from all rows, such as the format of the times, must come out the same in
every part. Where it does not, or where rows link different users, one machine reads it all.
"""

import io
import logging
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from spectrarec.cluster.joining import all_ids, joined_log
from spectrarec.cluster.workers import ShardWorkers
from spectrarec.data.changes import without_events
from spectrarec.data.forgotten import Forgotten
from spectrarec.data.ids import Vocabulary
from spectrarec.data.reading.assembly import Reading, assemble
from spectrarec.data.reading.coding import exact_ids
from spectrarec.data.reading.columns import ANONYMOUS_ROLES
from spectrarec.data.reading.files import naming
from spectrarec.data.reading.inputs import Opened, Planned, plan_inputs
from spectrarec.data.reading.options import ReadOptions
from spectrarec.errors import DataWarning, InputError, import_extra
from spectrarec.storage.sharing import packed, unpacked

_BYTES_PER_PART = 24 << 20  # of the files


class NotDivisibleError(Exception):
    """Why these inputs must be read on one machine."""


class _Part(NamedTuple):
    reading: Reading
    behavior_counts: dict[str, int]
    warned: list[str]


def read_sharded(
    workers: ShardWorkers, files: Sequence[Path], options: ReadOptions, forgotten: Forgotten
) -> Reading:
    """Without the events that are `forgotten`."""
    planned, inputs = plan_inputs(files, options, ("user", "item"), {})
    if options.row_order:
        raise NotDivisibleError("the order of the rows is their time")
    if not {each.name for each in planned} <= {str(p) for p in inputs.files if p.is_file()}:
        raise NotDivisibleError("an archive, a workbook or a pipe is among the inputs")
    if any(role in each.chosen for each in planned for role in ANONYMOUS_ROLES):
        raise NotDivisibleError("anonymous ids link the rows of different users")
    size = sum(path.stat().st_size for path in inputs.files)
    count = workers.shards or max(size // _BYTES_PER_PART, workers.cluster.workers)
    opened = Opened([], inputs.skipped, [path.absolute() for path in inputs.files])
    read = partial(_read_part, planned, opened, options, forgotten, workers.scratch)
    parts = _shuffled(workers, planned, count, read)
    if problem := next((part for part in parts if isinstance(part, str)), None):
        raise NotDivisibleError(f"a part could not be read alone ({problem.rstrip('.')})")
    return _joined(workers, parts)


def _shuffled(workers: ShardWorkers, planned: list[Planned], count: int, read: Any) -> list[Any]:
    data, cluster = import_extra("ray.data", "cluster"), workers.cluster
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    context = data.DataContext.get_current()
    context.enable_progress_bars = False
    # This kind runs as plain tasks, which Ray redoes, and it opens no port of its own.
    context.shuffle_strategy = "sort_shuffle_pull_based"

    def limits(tasks: int) -> dict[str, Any]:
        most = data.TaskPoolStrategy(min(tasks, cluster.workers))
        return {"num_cpus": cluster.threads, "compute": most}

    pieces = data.range(len(planned), override_num_blocks=len(planned)).flat_map(
        partial(_pieces, planned, count), **limits(len(planned))
    )
    by_user = pieces.sort("part", boundaries=[*range(1, count)]) if count > 1 else pieces
    with cluster.explaining_losses():
        rows = by_user.map_batches(read, batch_size=None, **limits(count)).take_all()
    return [unpacked(row["log"], remove=True) for row in sorted(rows, key=lambda row: row["part"])]


def _pieces(planned: list[Planned], count: int, row: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """An input's rows, divided by user. Each piece keeps its input's columns, as bytes."""
    each = planned[row["id"]]
    try:
        with naming(each.name):
            for chunk in each.table.load(each.columns):
                part = _part_of(chunk, each.chosen["user"].columns, count)
                for number in range(count):
                    content = chunk.filter(part == number).write_ipc(None, compression="lz4")
                    yield {"part": number, "input": row["id"], "rows": content.getvalue()}
    except InputError:
        yield {"part": 0, "input": -1, "rows": b""}


def _part_of(chunk: pl.DataFrame, columns: Sequence[str], count: int) -> pl.Series:
    """[rows]. Every way of writing one id must lead to one part."""
    text = exact_ids(chunk[columns[0]]).cast(pl.String).str.strip_chars().str.strip_suffix(".0")
    return text.fill_null("").hash() % count


def _read_part(
    planned: list[Planned],
    opened: Opened,
    options: ReadOptions,
    forgotten: Forgotten,
    scratch: Path,
    pieces: dict[str, Any],
) -> dict[str, Any]:
    def rows_of(number: int) -> Any:
        own = pieces["rows"][pieces["input"] == number]
        load = lambda _: (pl.read_ipc(io.BytesIO(content)) for content in own)  # noqa: E731
        return replace(planned[number], table=replace(planned[number].table, load=load)).rows(
            options
        )

    result: _Part | str
    try:
        if (pieces["input"] < 0).any():
            raise InputError("an input is faulty")
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always", DataWarning)
            rows = [*map(rows_of, np.unique(pieces["input"]).tolist())]
            reading = assemble(replace(opened, rows=rows), options)
        log = without_events(reading.log, gone := forgotten.events_in(reading.log))
        dropped = reading.dropped | ({"of forgotten users": int(gone.sum())} if gone.any() else {})
        counts = np.bincount(log.history.behavior, minlength=len(log.behaviors)).tolist()
        result = _Part(
            replace(reading, log=log, dropped=dropped),
            dict(zip(log.behaviors, counts, strict=True)),
            [str(each.message) for each in warned if each.category is DataWarning],
        )
    except InputError as error:
        result = str(error)
    return {"part": pieces["part"][:1], "log": np.array([packed(result, scratch)], object)}


def _joined(workers: ShardWorkers, parts: list[_Part]) -> Reading:
    readings = [part.reading for part in parts]
    first = readings[0]

    def decisions(reading: Reading) -> Any:
        log, inputs = reading.log, [(each.name, each.notes) for each in reading.inputs]
        return log.target, log.rules, log.timed, reading.notes, reading.target_problem, inputs

    if first.target_problem or any(decisions(each) != decisions(first) for each in readings):
        raise NotDivisibleError("its parts differ in their target, ratings or times")
    dropped = sum((Counter(each.dropped) for each in readings), Counter[str]())
    if dropped["no user"] and any("order" in each.columns for each in first.inputs):
        raise NotDivisibleError("some lines of orders name no user")
    for message in dict.fromkeys(message for part in parts for message in part.warned):
        warnings.warn(message, DataWarning, stacklevel=2)
    counts = sum((Counter(part.behavior_counts) for part in parts), Counter[str]())
    others = {name for part in parts for name in part.behavior_counts} - {first.log.target}
    behaviors = (*sorted(others, key=lambda name: (-counts[name], name)), first.log.target)
    ids = all_ids(each.log.items for each in readings).unique()
    items = Vocabulary(ids.gather(ids.cast(pl.String).arg_sort()))
    log = joined_log(workers, [each.log for each in readings], items, behaviors)
    fees = dict(sum((Counter(each.fees) for each in readings), Counter[str]()).most_common())
    return replace(first, log=log, dropped=dict(dropped), fees=fees)
