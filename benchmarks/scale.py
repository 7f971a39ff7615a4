"""The default `train`, and `recommend` for all users, on simulated shops of growing size."""

import argparse
import json
import tempfile
from pathlib import Path

import spectrarec as sr
from benchmarks.common import COMMAND, header, row, run

SHOPS = {
    "1m": {"users": 25_000, "items": 10_000},
    "10m": {"users": 250_000, "items": 100_000},
    # Like Retailrocket: most visitors have one or two events, and few buy.
    "sparse": {"users": 1_400_000, "items": 235_000, "events_per_user": 1.93, "conversion": 0.052},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shop", action="append", choices=SHOPS)
    parser.add_argument("--keep", type=Path, help="a folder for the models")
    given = parser.parse_args()
    header(
        "Shop",
        "Events",
        "Purchases",
        "Train s",
        "Recommend s",
        "Peak GiB",
        "Validation NDCG@10",
        "`recent`",
    )
    for name in given.shop or SHOPS:
        with tempfile.TemporaryDirectory() as scratch:
            events, lists = Path(scratch) / "events.parquet", Path(scratch) / "lists.parquet"
            model = (given.keep or Path(scratch)) / name
            shop = sr.simulate_shop(**SHOPS[name])
            shop.to_frame().write_parquet(events)
            sizes = f"{len(shop):,}", f"{shop.is_target.sum():,}"
            del shop
            train = run([*COMMAND, "train", events, "--out", model, "--json"])
            recommend = run([*COMMAND, "recommend", model, "--out", lists])
            ndcg = json.loads(train[2])["validation"]["ndcg@10"]
            peak = max(train[1], recommend[1])
            row(
                name,
                *sizes,
                f"{train[0]:.0f}",
                f"{recommend[0]:.0f}",
                f"{peak:.1f}",
                f"{ndcg['hybrid']:.4f}",
                f"{ndcg['recent']:.4f}",
            )


if __name__ == "__main__":
    main()
