"""Prometheus metrics. With several workers, each scrape covers them all."""

import os
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cache
from typing import Any

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from spectrarec.data.histories import SECOND
from spectrarec.models.base import Recommender

REQUESTS = Counter("spectrarec_requests", "Requests answered.", ["route", "status"])
SECONDS = Histogram(
    "spectrarec_request_seconds",
    "Time to answer.",
    ["route"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
)
MODEL_LOADS = Counter("spectrarec_model_loads", "Attempts to switch to a new model.", ["outcome"])
_TALLIES = {
    name: Counter(f"spectrarec_{name}", about)
    for name, about in {
        "lists": "Lists given.",
        "short_lists": "Lists with fewer than k items.",
        "listed_items": "Items in those lists.",
        "fallback_items": "Listed items that came from the fallback.",
        "named_users": "Requests that name a user.",
        "unknown_users": "Requests that name a user whom the model does not know.",
        "given_items": "Items in requests' events, carts, and items to rerank or compare.",
        "unknown_items": "Those that the model does not know.",
    }.items()
}
_SHARES = {
    "fallback": ("fallback_items", "listed_items"),
    "unknown_user": ("unknown_users", "named_users"),
    "unknown_item": ("unknown_items", "given_items"),
    "short_list": ("short_lists", "lists"),
}
_AGES = {
    "model": "Since the model was trained.",
    "update": "Since it was last trained or updated.",
    "newest_event": "Since the newest event that it has.",
}


def record(route: str, status: int, seconds: float) -> None:
    counter, histogram = _series(route, status)
    counter.inc()
    histogram.observe(seconds)


@cache
def _series(route: str, status: int) -> tuple[Counter, Histogram]:
    return REQUESTS.labels(route, status), SECONDS.labels(route)


def record_lists(counts: Mapping[str, int]) -> None:
    for name, count in counts.items():
        if count:
            _TALLIES[name].inc(count)


class _Health(Collector):
    """The counts of all workers, and then what follows from them and from this worker's model."""

    def __init__(self, counted: CollectorRegistry, model: Recommender[Any]) -> None:
        self.counted, self.model = counted, model

    def collect(self) -> Iterator[Metric]:
        yield from (families := [*self.counted.collect()])
        totals = {sample.name: sample.value for family in families for sample in family.samples}
        for name, (part, whole) in _SHARES.items():
            some, of = (totals.get(f"spectrarec_{each}_total", 0) for each in (part, whole))
            about = f"{part} over {whole}, since the service started."
            yield GaugeMetricFamily(f"spectrarec_{name}_share", about, some / max(of, 1))
        model, log = self.model, self.model.log
        written = {"model": model.trained_at, "update": model.updated_at or model.trained_at}
        moments = {n: datetime.fromisoformat(t).timestamp() for n, t in written.items() if t}
        if log.timed and log.dated:
            moments["newest_event"] = log.newest / SECOND
        for name, moment in moments.items():
            about = _AGES[name]
            yield GaugeMetricFamily(f"spectrarec_{name}_age_seconds", about, time.time() - moment)
        due = bool(model.retraining_due)
        yield GaugeMetricFamily("spectrarec_retraining_due", "1 if updates no longer do.", due)


def exposition(model: Recommender[Any]) -> bytes:
    counted = REGISTRY
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        MultiProcessCollector(counted := CollectorRegistry())  # type: ignore[no-untyped-call]
    return generate_latest(_Health(counted, model))
