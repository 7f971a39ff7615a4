"""Lists for many users, ranked in shards and written to one Parquet file."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from spectrarec.cluster.connection import Cluster
from spectrarec.models.base import Recommender
from spectrarec.models.lists import Lists, lists_for
from spectrarec.models.registry import create
from spectrarec.ranking.query import Query
from spectrarec.storage.atomic import replacing

_MOST_USERS_PER_SHARD = 50_000
_SHARDS_PER_WORKER = 4
_loaded: dict[str, Recommender[Any]] = {}  # in a worker: the one model that it has unpacked


def write_lists(
    cluster: Cluster,
    model: Recommender[Any],
    users: pl.Series,
    query: Query,
    path: Path,
    explain: bool = False,
    device: str = "auto",
) -> int:
    """Returns the number of rows. Shards pass through disk, so the lists need not fit in memory."""
    count = max(-(-len(query) // _MOST_USERS_PER_SHARD), _SHARDS_PER_WORKER * cluster.workers)
    shards = np.array_split(np.arange(len(query)), count)
    tasks = [(query.take(rows), explain, device) for rows in shards]
    written = 0
    with replacing(path) as draft, tempfile.TemporaryDirectory(dir=draft.parent) as scratch:
        files = [Path(scratch) / f"{index}.parquet" for index in range(count)]
        for index, lists in cluster(_rank, model.pack(), tasks, cluster.gpus_per_worker(device)):
            lists.to_frame(users.gather(shards[index]), model.log.items).write_parquet(files[index])
            written += len(lists.best)
        pl.scan_parquet(files, glob=False).sink_parquet(draft)
    return written


def _rank(packed: tuple[dict[str, Any], dict[str, bytes]], task: tuple[Query, bool, str]) -> Lists:
    (manifest, parts), (query, explain, device) = packed, task
    if manifest["trained_at"] not in _loaded:
        _loaded.clear()
        model = create(manifest["model"], **manifest["options"])
        _loaded[manifest["trained_at"]] = model.unpack(manifest, parts, device)
    return lists_for(_loaded[manifest["trained_at"]], query, explain)
