"""Every feature through every interface, on simulated logs, each beside a peer or a floor.

The peer is implicit, whose models do far less than the hybrid one. A floor is the least that the
work could cost with the same libraries, such as importing them, or an empty route.
"""

import argparse
import hashlib
import io
import shutil
import sys
import tempfile
from pathlib import Path

import httpx
import numpy as np
import polars as pl
from matplotlib.figure import Figure
from scipy.sparse import csr_matrix

import spectrarec as sr
from benchmarks.common import COMMAND, fastest, header, row, run
from benchmarks.peers import fit_peer, peer_lists
from benchmarks.serving import serving
from spectrarec.data.matrices import interactions
from spectrarec.models.registry import MODELS, model_class


def awkward(shop):
    """Long text ids, one user with a fifth of the events, and eight behaviours."""
    frame, rng = shop.to_frame(), np.random.default_rng(0)
    kinds = pl.Series(["view", "click", "search", "zoom", "share", "wish"]).gather(
        rng.integers(6, size=len(shop))
    )
    return frame.with_columns(
        user_id=pl.when(pl.Series(rng.random(len(shop)) < 0.2))
        .then(pl.lit("bot"))
        .otherwise("user_id")
        .str.pad_start(64, "u"),
        item_id=pl.col("item_id").str.pad_start(120, "i"),
        behavior=pl.when(behavior="view").then(kinds).otherwise("behavior"),
    )


def catalogue_of(log):
    number = pl.int_range(pl.len())
    return pl.DataFrame({"item_id": log.items.text}).with_columns(
        title=pl.format("shelf{} kind{} maker{}", number // 50, number % 97, number % 31),
        category=pl.format("category {}", number // 50 % 20),
        price=number % 30 + 0.5,
        stock=number % 10 + 1,
    )


LOGS = {
    "tiny": lambda: sr.simulate_shop(200, 150, 25, seed=7).to_frame(),
    "large": lambda: sr.simulate_shop(12_000, 6_000, 40, seed=7).to_frame(),
    "awkward": lambda: awkward(sr.simulate_shop(6_000, 3_000, 40, seed=7)),
}


class Bench:
    """Each interface's method yields a feature, its seconds, and what it is set beside."""

    def __init__(self, frame, folder):
        split = sr.leave_last_out(sr.read_events(frame))
        self.log, self.held, self.folder = split.before_test, split.test, folder
        self.events, self.test, self.saved = (folder / n for n in ("events.csv", "test.csv", "m"))
        self.log.to_frame().write_csv(self.events)
        self.held.to_frame().write_csv(self.test)
        self.catalogue, self.products = catalogue_of(self.log), folder / "products.csv"
        self.catalogue.write_csv(self.products)
        train = "train", self.events, "--items", self.products, "--out", self.saved
        self.training_seconds = self.command(*train, repeats=1)
        self.model = sr.load(self.saved)
        self.everyone = fastest(self.model.recommend, 2)
        self.als = fit_peer("implicit-als", self.log)
        self.als_seconds = fastest(lambda: fit_peer("implicit-als", self.log), 1)
        self.user, self.items = self.log.users.text[3], self.log.items.text
        guest = [{"item_id": item, "behavior": "cart"} for item in self.items[:5]]
        self.requests = {
            "one user": {"users": self.user},
            "guest": {"users": "guest", "events": guest},
            "half allowed": {"users": self.user, "allow": self.items[::2]},
            "a condition and a cap": {
                "users": self.user,
                "where": ["price<=15"],
                "max_per": {"category": 2},
            },
            "explained": {"users": self.user, "explain": True},
        }

    def command(self, *arguments, repeats=2):
        return fastest(lambda: run([*COMMAND, *arguments]), repeats)

    def commands(self):
        def python(code):
            return fastest(lambda: run([sys.executable, "-c", code]), 2)

        command, saved = self.command, self.saved
        bare = f"import polars; polars.read_csv({str(self.events)!r}, try_parse_dates=True)"
        parsers = python("import typer.rich_utils, pydantic.main")
        start = python("import numba, polars")
        with_torch = python("import numba, polars, torch")
        imports, batch = ("imports", start), ("imports + all users", start + self.everyone)
        yield "--help", command("--help"), "imports", parsers
        yield "inspect", command("inspect", self.events), "imports + read_csv", python(bare)
        yield "train", self.training_seconds, "imports + ALS fit", with_torch + self.als_seconds
        yield "one user", command("recommend", saved, "--user", self.user), *imports
        yield "all users", command("recommend", saved, "--out", self.folder / "lists.csv"), *batch
        yield "evaluate", command("evaluate", saved, "--test", self.test), *batch
        yield "similar", command("similar", saved, "--item", self.items[0]), *imports
        yield "export", command("export", saved, "--out", self.folder / "vectors"), *imports
        workbook = "recommend", saved, "--out", self.folder / "lists.xlsx"
        yield "all users, as a workbook", command(*workbook, repeats=1), *batch
        item, user = ("--item", self.items[0]), ("--user", self.user)
        yield "together", command("together", saved, *item), *imports
        yield "rerank", command("rerank", saved, *user, "--item", *self.items[:100]), *imports
        yield "audience", command("audience", saved, *item), *imports

        live, stock = shutil.copytree(saved, self.folder / "live"), self.folder / "stock.csv"
        self.catalogue.head(10).select("item_id", stock=0).write_csv(stock)
        training = "train", self.training_seconds
        yield "update, of events", command("update", live, self.test, repeats=1), *training
        yield "update, of stock", command("update", live, "--items", stock, repeats=1), *imports
        yield "rollback", command("rollback", live, repeats=1), *imports
        yield "forget", command("forget", live, *user, repeats=1), *training
        yield "backtest", command("backtest", self.events, repeats=1), *training

    def python(self):
        model, log, als, folder = self.model, self.log, self.als, self.folder
        bare = fastest(lambda: pl.read_csv(self.events, try_parse_dates=True))
        yield "read", fastest(lambda: sr.read_events(self.events)), "read_csv", bare
        hashing = fastest(lambda: [hashlib.sha256(p.read_bytes()) for p in self.saved.iterdir()])
        yield "load", fastest(lambda: sr.load(self.saved)), "checksums", hashing

        bought = csr_matrix(interactions(log, log.target_index))[3]
        one = "ALS, one user", fastest(lambda: als.recommend(3, bought), 20)
        for label, asked in self.requests.items():
            yield label, fastest(lambda: model.recommend(**asked), 20), *one
        cart, found = self.items[:3], self.items[:100]
        yield "together", fastest(lambda: model.together(cart), 20), *one
        yield "rerank", fastest(lambda: model.rerank(self.user, found), 20), *one
        column = fastest(lambda: np.argsort(als.user_factors @ als.item_factors[0]), 20)
        yield "audience", fastest(lambda: model.audience(cart[0])), "ALS, one item", column
        alike = "ALS similar", fastest(lambda: als.similar_items(0), 20)
        yield "similar", fastest(lambda: model.similar(self.items[0]), 20), *alike

        yield "all users", self.everyone, "ALS, all users", fastest(lambda: peer_lists(als, log))
        everyone = "all users", self.everyone
        yield "all users, explained", fastest(lambda: model.recommend(explain=True), 2), *everyone
        yield "evaluate", fastest(lambda: str(sr.evaluate(model, self.held)), 2), *everyone

        exporting = fastest(lambda: model.export(folder / "vectors"))
        tables = [pl.read_parquet(path) for path in (folder / "vectors").iterdir()]
        writing = fastest(lambda: [table.write_parquet(folder / "bare") for table in tables])
        yield "export", exporting, "write_parquet", writing
        results = sr.compare(log, ["recent", "popular"])
        chart = fastest(lambda: Figure().subplots().figure.savefig(io.BytesIO(), format="svg"))
        yield "report", fastest(lambda: results.report(folder / "r.html")), "an empty chart", chart

    def http(self):
        with serving(self.saved) as (url, _), httpx.Client(base_url=url, trust_env=False) as client:

            def timed(method, path, body=None):
                return fastest(
                    lambda: client.request(method, path, json=body).raise_for_status(), 20
                )

            empty = "empty route", timed("POST", "/empty")
            for label, asked in self.requests.items():
                body = {key.replace("users", "user_id"): value for key, value in asked.items()}
                yield label, timed("POST", "/v1/recommend", body), *empty
            yield "similar", timed("GET", f"/v1/items/{self.items[0]}/similar"), *empty
            yield "together", timed("POST", "/v1/together", {"items": self.items[:3]}), *empty
            found = {"user_id": self.user, "items": self.items[:100]}
            yield "rerank", timed("POST", "/v1/rerank", found), *empty

    def training(self):
        """Whole `fit` calls, of one epoch where a model has epochs."""
        bm25 = fastest(lambda: fit_peer("implicit-bm25", self.log))
        for name in MODELS:
            if name == "hybrid" or (name == "uipl" and len(self.log.behaviors) > 5):
                continue
            trained = "epochs" in model_class(name).options_type.model_fields
            model = sr.create(name, **({"epochs": 1} if trained else {}))
            peer = ("ALS fit", self.als_seconds) if trained or name == "svd" else ("BM25 fit", bm25)
            items = self.catalogue if model.needs_catalogue else None
            seconds = fastest(lambda: model.fit(self.log, self.held, items=items), 1)
            yield f"fit {name}", seconds, *peer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", action="append", choices=LOGS)
    parser.add_argument("--skip-training", action="store_true", help="of all but the hybrid model")
    given, table = parser.parse_args(), {}
    names = given.log or list(LOGS)
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(LOGS[name](), Path(folder))
            parts = [("command", bench.commands), ("Python", bench.python), ("HTTP", bench.http)]
            parts += [] if given.skip_training else [("Python", bench.training)]
            for interface, part in parts:
                for feature, seconds, beside, least in part():
                    digits = (seconds < 0.01) + (seconds < 0.001)
                    cell = f"{1000 * seconds:,.{digits}f} ({seconds / least:.1f}x)"
                    table.setdefault((interface, feature, beside), {})[name] = cell
    header("Interface", "Feature", "Beside", *(f"{name}, ms" for name in names))
    for key, cells in table.items():
        row(*key, *(cells.get(name, "") for name in names))


if __name__ == "__main__":
    main()
