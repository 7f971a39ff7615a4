"""The tasks that are cut at one moment: per-user quality, and whether the figures came true."""

import time

import polars as pl

import spectrarec as sr
from benchmarks.common import header, row, task_arguments, tasks_in


def strangers_share(model, held):
    """The held-out pairs that a stranger's list holds, over those of the best possible list."""
    buyers = held.to_frame().unique(["user_id", "item_id"])["item_id"].cast(pl.String)
    listed = model.recommend(["a stranger"])["item_id"].cast(pl.String).to_list()
    return buyers.is_in(listed).sum() / buyers.value_counts()["count"].top_k(10).sum()


def main():
    given = task_arguments(__doc__, "the lists")
    rules = ("buy-again", "recent")
    quality = ("NDCG@10", *rules, "Train CPU s", "Stranger's share")
    header("Task", *quality, "Horizon, days", "Hit rate: said", "Hit rate: got", "Said for live")
    for task in tasks_in(given.data, given.task):
        if not task.name.endswith(("-repeat", "-future")):
            continue
        log, held = task.parts(given.held_out)
        started = time.process_time()
        model = sr.Hybrid().fit(log, threads=1)
        seconds = time.process_time() - started
        own, *others = (
            sr.evaluate(each, held, 10, exclude_seen=task.exclude_seen)
            for each in (model, *(sr.create(name).fit(log) for name in rules))
        )
        if given.keep:
            lists = model.recommend(exclude_seen=task.exclude_seen)
            lists.write_csv(given.keep / f"{task.name}.csv")
        said = [model.validation[p]["hit_rate@10"]["hybrid"] for p in ("coming_days", "live")]
        row(
            task.name,
            *(f"{result['ndcg@10']:.4f}" for result in (own, *others)),
            f"{seconds:.0f}",
            f"{strangers_share(model, held):.0%}",
            f"{model.describe()['horizon_days']:g}",
            *(f"{rate:.3f}" for rate in (said[0], own["hit_rate@10"], said[1])),
        )


if __name__ == "__main__":
    main()
