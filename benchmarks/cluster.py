"""The default model on a local Ray, beside one process with one thread. Whole commands."""

import argparse
import tempfile
import threading
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import polars as pl
import psutil

import spectrarec as sr
from benchmarks.common import COMMAND, header, row, run
from benchmarks.scale import SHOPS, events_of

RAY = ["--threads", 1, "--workers", 2]
WAYS = {
    "One thread": (["--threads", 1], []),
    "Two workers": (RAY, ["--shards", 8]),
    "Two workers, one killed": (RAY, ["--shards", 8]),
}
SECONDS_TO_LIVE = 45
HELD_OUT = timedelta(days=2)


def watched(command, kill=False):
    """Seconds, the peak GiB of the command's own process and of any other."""
    peaks, done, started = {}, threading.Event(), time.monotonic()

    def watch():
        nonlocal kill
        while not done.wait(0.5):
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error, OSError, IndexError):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peak = int(status.split("VmHWM:")[1].split()[0]) / 2**20
                    peaks[process.ppid() == psutil.Process().pid, process.pid] = peak
                    due = kill and time.monotonic() - started > SECONDS_TO_LIVE
                    if due and process.name().startswith("ray::_run"):
                        process.kill()
                        kill = False

    (watcher := threading.Thread(target=watch)).start()
    try:
        seconds = run(command)[0]
    finally:
        done.set()
        watcher.join()
    assert not kill, "the job ended before a worker was killed"
    own, others = ([p for (is_own, _), p in peaks.items() if is_own == side] for side in (1, 0))
    return seconds, max(own), max(others, default=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shop", choices=SHOPS, default="20m")
    parser.add_argument("--way", action="append", choices=WAYS)
    parser.add_argument("--keep", type=Path, help="a folder for the events")
    given = parser.parse_args()
    memory = "Driver GiB", "Worker GiB"
    header("", "`train` s", *memory, "`recommend` s", *memory, "NDCG@10", "Lists")
    with tempfile.TemporaryDirectory() as scratch:
        whole = pl.scan_parquet(events_of(given.shop, given.keep or Path(scratch)))
        is_later = pl.col("timestamp") > pl.col("timestamp").max() - HELD_OUT
        whole.filter(~is_later).sink_parquet(events := Path(scratch) / "earlier.parquet")
        later = sr.read_events(whole.filter(is_later, behavior="buy").collect(), "buy")
        for number, name in enumerate(given.way or WAYS):
            (flags, shards), model = WAYS[name], Path(scratch) / str(number)
            command = [*COMMAND, "train", events, "--out", model, *flags, *shards]
            train = watched(command, "killed" in name)
            out = Path(scratch) / "lists.parquet"
            lists = watched([*COMMAND, "recommend", model, "--out", out, *flags])
            row(
                name,
                *(
                    each
                    for seconds, driver, worker in (train, lists)
                    for each in (f"{seconds:.0f}", f"{driver:.2f}", f"{worker:.2f}")
                ),
                f"{sr.evaluate(sr.load(model), later, 10)['ndcg@10']:.4f}",
                f"{pl.read_parquet(out).hash_rows().sum() % 16**6:06x}",  # equal for equal lists
            )


if __name__ == "__main__":
    main()
