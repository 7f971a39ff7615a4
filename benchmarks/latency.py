"""One saved model's lists on one thread: in Python, and as a whole command."""

import argparse
import time
from pathlib import Path

import numpy as np

import spectrarec as sr
from benchmarks.common import COMMAND, fastest, header, row, run
from benchmarks.serving import bodies_for

_REQUESTS = 2000


def median_microseconds(work, inputs):
    times = []
    for each in inputs[:_REQUESTS]:
        started = time.perf_counter()
        work(each)
        times.append(time.perf_counter() - started)
    return f"{1e6 * np.median(times):,.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, nargs="+")
    header("Model", "One user, µs", "A guest, µs", "All users, µs each", "`recommend --user`, s")
    for folder in parser.parse_args().model:
        model = sr.load(folder)
        known, guests = bodies_for(model.log)
        command = [*COMMAND, "recommend", folder, "--user", known[0]["user_id"]]
        row(
            folder.name,
            median_microseconds(lambda body: model.recommend([body["user_id"]]), known),
            median_microseconds(lambda body: model.recommend(["guest"], **body), guests),
            f"{1e6 * fastest(lambda: model.recommend(threads=1)) / len(model.log.users):.0f}",
            f"{fastest(lambda: run(command), 5):.2f}",
        )


if __name__ == "__main__":
    main()
