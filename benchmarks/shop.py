"""The tasks that are cut at one moment: per-user quality, and whether the figures came true."""

import time

import polars as pl

import spectrarec as sr
from benchmarks.common import HORIZON_DAYS, header, ndcg, row, task_arguments, tasks_in
from benchmarks.lightgbm_peer import TwoStage

RULES = ("buy-again", "trending")


def strangers_share(model, held):
    """The held-out pairs that a stranger's list holds, over those of the best possible list."""
    buyers = held.to_frame().unique(["user_id", "item_id"])["item_id"].cast(pl.String)
    listed = model.recommend(["a stranger"])["item_id"].cast(pl.String).to_list()
    return buyers.is_in(listed).sum() / buyers.value_counts()["count"].top_k(10).sum()


def timed(work):
    started = time.process_time()
    return work(), time.process_time() - started


def beside_lightgbm(task, log, held, keep):
    items = task.folder / "items.csv"
    model, training = timed(lambda: sr.Hybrid().fit(log, items=items, threads=1))
    ours, listing = timed(lambda: model.recommend(exclude_seen=task.exclude_seen, threads=1))
    tables = log.to_frame(), pl.read_csv(items, infer_schema=False)
    peer, its_training = timed(lambda: TwoStage(*tables).fit(HORIZON_DAYS[task.name]))
    theirs, its_listing = timed(lambda: peer.recommend(repeats=task.exclude_seen is None))
    rules = (sr.create(name).fit(log).recommend(exclude_seen=task.exclude_seen) for name in RULES)
    if keep:
        ours.write_csv(keep / f"{task.name}.csv")
    row(
        f"`{task.name}`",
        *(f"{ndcg(lists, held.to_frame(), 'user_id'):.4f}" for lists in (ours, theirs, *rules)),
        *(f"{seconds:.1f}" for seconds in (training, its_training, listing, its_listing)),
        f"{strangers_share(model, held):.0%}",
    )
    return model


def main():
    given = task_arguments(__doc__, "the lists")
    times = ("Train CPU s", "LightGBM's", "Lists CPU s", "LightGBM's")
    header("Task", "`hybrid`", "LightGBM", *(f"`{n}`" for n in RULES), *times, "Stranger's share")
    promises = []
    for task in tasks_in(given.data, given.task):
        if not task.name.endswith(("-repeat", "-future")):
            continue
        log, held = task.parts(given.held_out)
        if task.name in HORIZON_DAYS:
            model = beside_lightgbm(task, log, held, given.keep)
        else:
            model = sr.Hybrid().fit(log, threads=1)
        got = sr.evaluate(model, held, 10, exclude_seen=task.exclude_seen)["hit_rate@10"]
        said, live = (model.validation[p]["hit_rate@10"]["hybrid"] for p in ("coming_days", "live"))
        rates = (f"{rate:.3f}" for rate in (said, got, live))
        promises.append((f"`{task.name}`", f"{model.describe()['horizon_days']:g}", *rates))
    header("Task", "Horizon, days", "Said for the coming days", "Got", "Said for a live visitor")
    for cells in promises:
        row(*cells)


if __name__ == "__main__":
    main()
