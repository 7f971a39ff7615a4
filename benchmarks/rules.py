"""What conditions, caps, `together`, `rerank` and `similar` cost beside a plain request."""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl

import spectrarec as sr
from benchmarks.common import header, row
from spectrarec.serving.answers import answer_all, answer_similar
from spectrarec.serving.schemas import RecommendBody, RerankBody, SimilarQuery, TogetherBody

_REQUESTS = 1000


def simulated_model(folder, items=100_000):
    """Each user's purchases of one week are an order. A tenth of the items are out of stock."""
    events = sr.simulate_shop(users=20_000, items=items, events_per_user=50).to_frame()
    week = pl.format("{}/{}", "user_id", pl.col("timestamp").dt.week())
    events = events.with_columns(order_id=pl.when(behavior="buy").then(week))
    rng, number = np.random.default_rng(0), np.arange(items)
    named = {int(name.rpartition("-")[2]) - 1: name for name in events["item_id"].unique()}
    words = (20_000 ** rng.random((items, 6))).astype(int)
    catalogue = {
        "item_id": [named.get(n, f"new-{n}") for n in number],
        "title": [f"shelf{n // 50} " + " ".join(f"w{w}" for w in words[n]) for n in number],
        "category": [f"category {n // 50 % 40}" for n in number],
        "brand": [f"brand {n:.0f}" for n in 2000 ** rng.random(items)],
        "price": rng.lognormal(3, 1, items).round(2),
        "stock": rng.integers(10, size=items),
    }
    sr.Hybrid().fit(events, items=catalogue).save(folder)


def cases(model, rng):
    """The options of each kind of request. Each has its own price, so no filter is reused."""
    log = model.log
    catalogue, weights = log.catalogue, log.item_events / log.item_events.sum()
    categories = catalogue.role("category").objects
    for user in rng.choice(log.users.text, _REQUESTS).tolist():
        drawn = rng.choice(len(weights), 100, replace=False, p=weights)
        items = [log.items.text[n] for n in drawn]
        broad = [f"category!={categories[drawn[0]]}"]
        if catalogue.role("price"):
            broad.append(f"price<={rng.uniform(15, 40):.2f}")
        yield (
            user,
            {
                "A plain request": ("recommend", {}),
                "Conditions and a cap": ("recommend", {"where": broad, "max_per": {"category": 2}}),
                "One category, and a cap": (
                    "recommend",
                    {"where": [f"category={categories[drawn[0]]}"], "max_per": {"brand": 2}},
                ),
                "`together`, of three items": ("together", {"items": items[:3]}),
                "`rerank`, of 100 items": ("rerank", {"items": items}),
                "`similar`": ("similar", {"items": items[0]}),
            },
        )


def in_python(model, user, method, options):
    whose = {"recommend": {"users": user}, "similar": {}}.get(method, {"user": user})
    getattr(model, method)(**whose, **options)


def in_the_service(model, user, method, options):
    """From the parsed JSON to the response's content."""
    if method == "similar":
        answer_similar(model, options["items"], SimilarQuery())
    else:
        kind = {"recommend": RecommendBody, "together": TogetherBody, "rerank": RerankBody}[method]
        answer_all(model, [kind(user_id=user, **options)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="with a catalogue; simulated if it does not exist")
    if not (folder := parser.parse_args().model).exists():
        simulated_model(folder)
    model, rng, times = sr.load(folder), np.random.default_rng(0), {}
    asked = [(user, *case) for user, own in cases(model, rng) for case in own.items()]
    for interface in (in_python, in_the_service):
        for number in rng.permutation(len(asked)):  # so that no request warms the cache for another
            user, name, request = asked[number]
            started = time.perf_counter()
            interface(model, user, *request)
            times.setdefault((name, interface), []).append(time.perf_counter() - started)
    header("Request", "Python, µs", "The service, µs")
    for name in dict.fromkeys(name for _, name, _ in asked):
        cells = []
        for interface in (in_python, in_the_service):
            own, plain = (np.median(times[n, interface]) for n in (name, "A plain request"))
            cells.append(f"{1e6 * own:,.0f} ({own / plain:.1f}x)")
        row(name, *cells)


if __name__ == "__main__":
    main()
