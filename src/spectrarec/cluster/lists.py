"""Lists for many users, ranked in shards and written to one Parquet file."""

import tempfile
from pathlib import Path
from typing import Any

import polars as pl

from spectrarec.cluster.connection import Cluster
from spectrarec.models.base import Recommender
from spectrarec.models.registry import model_class
from spectrarec.pipeline.answer import Answer, answer
from spectrarec.pipeline.request import Request
from spectrarec.pipeline.shown import shown_columns, with_shown
from spectrarec.storage.atomic import replacing
from spectrarec.storage.saved import SavedModel

_MOST_USERS_PER_SHARD = 50_000
_SHARDS_PER_WORKER = 4
_loaded: dict[object, Recommender[Any]] = {}  # in a worker: the one model that it has restored


def write_lists(
    cluster: Cluster,
    model: Recommender[Any],
    users: pl.Series,
    request: Request,
    path: Path,
    device: str = "auto",
    show: Any = None,
) -> int:
    """Returns the number of rows. Shards pass through disk, so the lists need not fit in memory."""
    size = min(len(request) // (_SHARDS_PER_WORKER * cluster.workers) + 1, _MOST_USERS_PER_SHARD)
    tasks = [(shard, device) for shard in request.split(size) or [request]]
    explain, written, shown = bool(request.explain.any()), 0, shown_columns(model.log, show)
    with replacing(path) as draft, tempfile.TemporaryDirectory(dir=draft.parent) as scratch:
        files = [Path(scratch) / f"{index}.parquet" for index in range(len(tasks))]
        for index, found in cluster(
            _rank, model.to_saved(), tasks, cluster.gpus_per_worker(device)
        ):
            table = found.to_frame(users.slice(index * size, size), model.log.items, explain)
            with_shown(table, shown, found.lists.item).write_parquet(files[index])
            written += table.height
        pl.scan_parquet(files, glob=False).sink_parquet(draft)
    return written


def _rank(saved: SavedModel, task: tuple[Request, str]) -> Answer:
    (request, device), key = (
        task,
        (saved.manifest["trained_at"], saved.manifest["updated_at"], len(saved.log)),
    )
    if key not in _loaded:
        _loaded.clear()
        _loaded[key] = model_class(saved.manifest["model"]).from_saved(saved, device)
    return answer(_loaded[key], request)
