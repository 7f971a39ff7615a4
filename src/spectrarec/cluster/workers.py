"""A cluster as the workers of a sharded log. Its events stay in files that every node sees."""

import os
import secrets
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from spectrarec.arrays import offsets_of
from spectrarec.cluster.connection import Cluster
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Histories
from spectrarec.data.ids import Vocabulary
from spectrarec.data.lines import NO_LINES, OrderLines
from spectrarec.errors import ClusterError
from spectrarec.memory import release_memory
from spectrarec.storage.logs import columns_of, from_columns
from spectrarec.storage.mapped import (
    CAN_MAP,
    MappedFile,
    arrays_in,
    chunks_of,
    read_content,
    safetensors_of,
)
from spectrarec.storage.sharing import packed, unpacked

_EVENTS_PER_SHARD = 2_500_000


@dataclass(frozen=True, eq=False)
class ShardWorkers:
    cluster: Cluster
    scratch: Path
    shards: int | None = None

    @property
    def size(self) -> int:
        return self.cluster.workers

    def shards_for(self, events: int) -> int:
        """By default, as many for each worker."""
        return self.shards or self.size * max(round(events / self.size / _EVENTS_PER_SHARD), 1)

    def map[Task, Result](
        self, work: Callable[[Task], Result], tasks: Sequence[Task], on_disk: bool = False
    ) -> Iterator[Result]:
        job = packed(work), self.scratch if on_disk else None
        results = self.cluster.in_order(_run, job, [*map(packed, tasks)])
        return (unpacked(result, remove=on_disk) for result in results)

    def stored[Result](self, value: Result) -> Result:
        stored: Result = unpacked(packed(value, self.scratch), remove=True)
        return stored

    def holding(self, log: EventLog) -> EventLog:
        """The same log, in a file that the workers read for themselves."""
        if MappedFile.holding(log.history.item):
            return replace(log, workers=self)
        history, lines = self.joined([log], (log.lines or NO_LINES).orders)
        return replace(log, history=history, lines=lines, workers=self)

    def joined(
        self, parts: Sequence[EventLog], orders: Vocabulary | None
    ) -> tuple[Histories, OrderLines | None]:
        """The events of all parts' users in one mapped file, which is written piece by piece."""
        columns = [*map(columns_of, parts)]
        arrays = {name: [own[name] for own in columns] for name in columns[0]}
        arrays["offsets"] = [offsets_of(np.concatenate([part.history.lengths for part in parts]))]
        path = self.scratch / f"{secrets.token_hex(8)}.safetensors"
        with path.open("wb") as file:
            file.writelines(chunks_of(safetensors_of(arrays)))
        return from_columns(arrays_in(read_content(path, mapped=True)), orders)


@contextmanager
def shard_workers(cluster: Cluster, folder: Path, shards: int | None) -> Iterator[ShardWorkers]:
    """They keep their files in a private folder inside `folder`."""
    if not CAN_MAP:
        raise ClusterError("Workers cannot share a log on Windows. Leave --workers out.")
    with scratch_folder(cluster, folder) as scratch:
        yield ShardWorkers(cluster, scratch, shards)


@contextmanager
def scratch_folder(cluster: Cluster, folder: Path) -> Iterator[Path]:
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(
            prefix="ray-", dir=folder, ignore_cleanup_errors=True
        ) as name:
            require_shared(cluster, scratch := Path(name).resolve())
            yield scratch
    finally:
        for path in made:
            with suppress(OSError):  # it is no longer empty
                path.rmdir()


def require_shared(cluster: Cluster, folder: Path) -> None:
    if cluster.address and not all(
        seen for _, seen in cluster(_sees, folder.resolve(), range(cluster.workers))
    ):
        raise ClusterError(
            f"The workers cannot read {folder.resolve()}. Every node must see it at that path, "
            "and Ray must run as the same user."
        )


def _sees(folder: Path, _: int) -> bool:
    return os.access(folder, os.R_OK)


def _run(job: tuple[bytes, Path | None], task: bytes) -> bytes:
    work: Callable[[Any], Any] = unpacked(job[0])
    result = packed(work(unpacked(task)), job[1])
    release_memory()
    return result
