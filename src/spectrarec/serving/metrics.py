"""Prometheus metrics. With several workers, each scrape covers them all."""

import os
from functools import cache

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

REQUESTS = Counter("spectrarec_requests", "Requests answered.", ["route", "status"])
SECONDS = Histogram(
    "spectrarec_request_seconds",
    "Time to answer.",
    ["route"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
)
MODEL_LOADS = Counter("spectrarec_model_loads", "Attempts to switch to a new model.", ["outcome"])


def record(route: str, status: int, seconds: float) -> None:
    counter, histogram = _series(route, status)
    counter.inc()
    histogram.observe(seconds)


@cache
def _series(route: str, status: int) -> tuple[Counter, Histogram]:
    return REQUESTS.labels(route, status), SECONDS.labels(route)


def exposition() -> bytes:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
