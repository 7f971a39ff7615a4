"""Small logs and quick settings that many tests share."""

import dataclasses
import functools

import numpy as np
import polars as pl

import spectrarec as sr
from spectrarec.models.base import Recommender
from spectrarec.models.registry import MODELS, model_class
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.request import Request

COLUMNS = ["user_id", "item_id", "behavior", "timestamp"]
TRAINED = [name for name in MODELS if "epochs" in model_class(name).options_type.model_fields]
_NEURAL = {"dim": 16, "epochs": 3, "batch_size": 256, "learning_rate": 0.02, "warm_up_steps": 0}
_SEQUENTIAL = _NEURAL | {"window": 15, "learning_rate": 0.005}
QUICK = {
    **dict.fromkeys(TRAINED, _NEURAL),
    **dict.fromkeys(("pdb4rec", "sasrec", "gru4rec", "fmlp", "missl"), _SEQUENTIAL),
    # In a tiny log, contrast drowns the ranking loss.
    **dict.fromkeys(("simgcl", "s-mbrec"), _NEURAL | {"contrast": 0.002}),
    "mb-cgcn": _NEURAL | {"pretraining_epochs": 40},  # in a tiny log, an epoch is one step
    "svd": {"dim": 16},
    "hybrid": {
        "epochs": 3,
        "examples": 600,
        "source_options": {"spectramb": _NEURAL, "svd": {"dim": 16}},
    },
}


def quick(name, **options):
    model = sr.create(name, **QUICK.get(name, {}) | options)
    if model.needs_catalogue:
        fit = model.fit
        model.fit = lambda log, *rest, **how: fit(log, *rest, items=titled(log), **how)
    return model


def brief(name):
    """For a test that needs a model to train, but not to learn."""
    fields = model_class(name).options_type.model_fields
    return quick(name, **{key: 1 for key in ("epochs", "pretraining_epochs") if key in fields})


def titled(log):
    """A catalogue in which each item's title is its id."""
    return {"item_id": log.items.text, "title": log.items.text}


@functools.cache
def boutique():
    """Simulated orders and their catalogue. Each user keeps to one of eight shelves, each shelf
    has a product without events, and whoever buys a lamp buys its bulb."""
    rng, rows = np.random.default_rng(0), []
    shelves = ("tea", "coffee", "soap", "socks", "seeds", "pens", "jam", "wool")
    for user in range(500):
        shelf, pace = shelves[user % 8], (4, 40)[user % 3 == 0]
        for number, day in enumerate(np.cumsum(rng.exponential(pace, 60))):
            items = [f"{shelf}-{n}" for n in rng.choice(30, rng.integers(1, 4), replace=False)]
            items += [f"{part}-{user * number % 7}" for part in ("lamp", "bulb")] * (
                number % 5 == 4
            )
            time = 1_700_000_000 + int(86_400 * day)
            rows += [(f"u{user}", item, time, f"{user}/{number}") for item in items if day < 140]
    events = pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "order_id"], orient="row")
    ids = [f"{shelf}-{n}" for shelf in shelves for n in [*range(30), "new"]]
    ids += [f"{part}-{n}" for part in ("lamp", "bulb") for n in range(7)]
    items = pl.DataFrame({"item_id": ids}).with_row_index("n")
    return sr.read_events(events), items.select(
        "item_id",
        title=pl.format("{} no{}", pl.col("item_id").str.extract(r"\w+", 0), "n"),
        category=pl.col("item_id").str.extract(r"\w+", 0),
        brand=pl.format("brand {}", pl.col("n") % 5),
        price=pl.col("n") % 20 + 0.5,
        stock=pl.when(pl.col("item_id").str.ends_with("-13")).then(0).otherwise(9),
    )


def log_of(*rows, **options):
    """From rows such as "ann tea buy" or "ann tea buy 5"."""
    cells = [row.split() for row in rows]
    frame = pl.DataFrame(cells, schema=COLUMNS[: len(cells[0])], orient="row")
    return sr.read_events(frame, **{"target": "buy"} | options)


def rows_of(log):
    frame = log.to_frame().select(COLUMNS[: 3 + log.timed])
    if log.timed:
        frame = frame.with_columns(pl.col("timestamp").dt.epoch("s"))
    return sorted(frame.rows())


def untimed(log):
    return sr.read_events(log.to_frame().drop("timestamp"), log.target)


def random_log(users=300, items=100, events=20, seed=0, timed=True):
    """Nothing in it predicts anything."""
    rng, count = np.random.default_rng(seed), users * events
    columns = {
        "user_id": np.repeat(np.arange(users), events),
        "item_id": rng.integers(items, size=count),
        "behavior": rng.choice(["view", "buy"], count, p=[0.6, 0.4]),
    }
    if timed:
        columns["timestamp"] = 1_700_000_000 + rng.permutation(count)
    return sr.read_events(columns, "buy")


def on_days(purchases):
    """From (user, item, day) rows."""
    user, item, day = zip(*purchases, strict=True)
    time = [1_700_000_000 + round(86_400 * each) for each in day]
    return sr.read_events({"user_id": user, "item_id": item, "timestamp": time})


@functools.cache
def grocer():
    """Weekly visits. Each buys three of the user's twelve staples in turn, and perhaps a kettle."""
    rng, rows = np.random.default_rng(0), []
    for user in range(200):
        staples, kettles = rng.permutation(60)[:12].reshape(4, 3), rng.permutation(40)
        for week in range(26):
            day = 7 * week + user % 7
            rows += [(f"u{user}", f"staple{item}", day) for item in staples[week % 4]]
            rows += [(f"u{user}", f"kettle{kettles[week]}", day)] * (rng.random() < 0.4)
    return on_days(rows)


def with_history(log, **changes):
    return dataclasses.replace(log, history=dataclasses.replace(log.history, **changes))


def context_of(log, users, **options):
    return Context.of(log, Request.of(log, log.users.find(users), **options))


def listed(frame):
    return frame["item_id"].to_list()


class Fixed(Recommender):
    """Gives the scores that it is told to: by item for everyone, or as a users-by-items table."""

    name = "fixed"

    def __init__(self, log, scores):
        super().__init__()
        self.index(log)
        if isinstance(scores, dict):
            scores = [scores.get(item, -99.0) for item in log.items.text]
        self.table = np.broadcast_to(np.float32(scores), (len(log.users), len(log.items)))

    def score(self, context):
        return self.table[context.users]
