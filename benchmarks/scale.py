"""The default `train`, and `recommend` for all users, on simulated shops of growing size."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.common import COMMAND, header, row, run

SHOPS = {
    "1m": {"users": 25_000, "items": 10_000},
    "10m": {"users": 250_000, "items": 100_000},
    "20m": {"users": 500_000, "items": 100_000},
    "50m": {"users": 1_250_000, "items": 100_000},
    # Like Retailrocket: most visitors have one or two events, and few buy.
    "sparse": {"users": 1_400_000, "items": 235_000, "events_per_user": 1.93, "conversion": 0.052},
}


def events_of(shop, folder):
    """Made in a process of its own: a child's peak memory starts at its parent's."""
    path = folder / f"{shop}.parquet"
    if not path.exists():
        frame = f"spectrarec.simulate_shop(**{SHOPS[shop]}).to_frame()"
        run([sys.executable, "-c", f"import spectrarec; {frame}.write_parquet({str(path)!r})"])
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shop", action="append", choices=SHOPS)
    parser.add_argument("--keep", type=Path, help="a folder for the events and the models")
    given = parser.parse_args()
    figures = "`train` s", "GiB", "`recommend` s", "GiB", "Validation NDCG@10", "`recent`"
    header("Shop", "Events", *figures)
    for name in given.shop or SHOPS:
        with tempfile.TemporaryDirectory() as scratch:
            folder = given.keep or Path(scratch)
            events, model = events_of(name, folder), folder / name
            train = run([*COMMAND, "train", events, "--out", model, "--force", "--json"])
            lists = run([*COMMAND, "recommend", model, "--out", Path(scratch) / "lists.parquet"])
            ndcg = json.loads(train[2])["validation"]["ndcg@10"]
            row(
                name,
                f"{pl.scan_parquet(events).select(pl.len()).collect().item():,}",
                *(each for s, gib, _ in (train, lists) for each in (f"{s:.0f}", f"{gib:.2f}")),
                *(f"{ndcg[each]:.4f}" for each in ("hybrid", "recent")),
            )


if __name__ == "__main__":
    main()
