"""Reading a large simulated CSV, beside a bare `polars.read_csv` of it."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import spectrarec as sr
from benchmarks.common import fastest, header, row, run

# Linux counts a parent's memory in its child's rusage, so the child reads its own peak.
_PEAK = """
import sys, spectrarec
spectrarec.read_events(sys.argv[1])
print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    rows, rng = parser.parse_args().rows, np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "user_id": rng.integers(rows // 40, size=rows),
            "item_id": (rows // 100 * rng.random(rows) ** 2).astype(int),
            "behavior": pl.Series(["view"] * 8 + ["cart", "buy"]).gather(
                rng.integers(10, size=rows)
            ),
            "timestamp": 1_700_000_000 + np.sort(rng.integers(90 * 86_400, size=rows)),
        }
    )
    as_text = (
        ("u-" + pl.col("user_id").cast(pl.String)).alias("user_id"),
        ("sku-" + pl.col("item_id").cast(pl.String)).alias("item_id"),
    )
    header("Ids", "read_events s", "polars.read_csv s", "Ratio", "Peak GiB")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "events.csv"
        for label, columns in (("numbers", ()), ("text", as_text)):
            frame.with_columns(*columns).write_csv(path)
            bare, ours = fastest(lambda: pl.read_csv(path)), fastest(lambda: sr.read_events(path))
            peak = int(run([sys.executable, "-c", _PEAK, path])[2]) / 2**20
            row(label, f"{ours:.2f}", f"{bare:.2f}", f"{ours / bare:.1f}", f"{peak:.2f}")


if __name__ == "__main__":
    main()
