"""What each source adds to the hybrid model: NDCG@10 on a cut of the training data.

The model is trained again without one default source, or with one that needs torch to answer.
"""

import argparse

import numpy as np

import spectrarec as sr
from benchmarks.common import header, row, tasks_in


def quality(task, log, held, sources, seeds):
    options = {"at": task.at, "exclude_seen": task.exclude_seen}
    models = (sr.Hybrid(sources=sources).fit(log, seed=seed) for seed in range(seeds))
    return np.mean([sr.evaluate(model, held, 10, **options)["ndcg@10"] for model in models])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--task", action="append")
    parser.add_argument("--source", action="append", help="default: every default one, and sasrec")
    parser.add_argument("--seeds", type=int, default=1)
    given, default = parser.parse_args(), sr.Hybrid().options.sources
    names = given.source or [*default, "sasrec"]
    header("Task", "Default", *(f"{'Without' if n in default else 'With'} `{n}`" for n in names))
    for task in tasks_in(given.data, given.task):
        log, held = task.parts("cut")
        whole, cells = quality(task, log, held, default, given.seeds), []
        for name in names:
            sources = [n for n in default if n != name] if name in default else [*default, name]
            applies = log.timed or not sr.create(name).needs_time
            cells.append(
                f"{quality(task, log, held, sources, given.seeds) - whole:+.4f}" if applies else ""
            )
        row(task.name, f"{whole:.4f}", *cells)


if __name__ == "__main__":
    main()
