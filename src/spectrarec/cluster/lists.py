"""Lists for many users, ranked in parts by the workers of a cluster."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from spectrarec.cluster.connection import Cluster
from spectrarec.models.base import Recommender
from spectrarec.models.registry import model_class
from spectrarec.models.tables import in_parts, list_table
from spectrarec.pipeline.answer import Answer, answer
from spectrarec.pipeline.request import Request
from spectrarec.storage.sharing import packed, unpacked

_PARTS_PER_WORKER = 4


def tables_from(
    cluster: Cluster,
    model: Recommender[Any],
    users: pl.Series,
    request: Request,
    show: Any = None,
    device: str = "auto",
) -> Iterator[pl.DataFrame]:
    """`list_tables`. Workers map the model's large files, and read only their own users."""
    parts = in_parts(users, request, _PARTS_PER_WORKER * cluster.workers)
    gpus = cluster.gpus_per_worker(device) if model.answers_with_torch else 0
    job = packed(model.to_saved())
    answers = cluster.in_order(_rank, job, [part for _, part in parts], gpus)
    for (ids, part), found in zip(parts, answers, strict=True):
        yield list_table(model.log, ids, part, found, show)


def _rank(job: bytes, request: Request) -> Answer:
    saved = unpacked(job)
    return answer(model_class(saved.manifest["model"]).from_saved(saved, "auto"), request)
