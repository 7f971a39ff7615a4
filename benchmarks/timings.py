"""Every feature through every interface, on simulated logs, each beside a floor.

A floor is the least that the work could cost with the same libraries: starting Python and
importing torch and Polars for a command, a bare read or write for files, an empty route for HTTP.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import httpx
import numpy as np
import polars as pl

import spectrarec as sr
from benchmarks.common import COMMAND, fastest, header, row, run
from benchmarks.serving import serving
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


LOGS = {
    "tiny": lambda: sr.simulate_shop(200, 150, 25, seed=7).to_frame(),
    "large": lambda: sr.simulate_shop(12_000, 6_000, 40, seed=7).to_frame(),
    "awkward": lambda: awkward(sr.simulate_shop(6_000, 3_000, 40, seed=7)),
}


def measure(frame, folder, each_model):
    """Yields feature, interface, seconds, and the floor's name and seconds."""
    split = sr.leave_last_out(sr.read_events(frame))
    log, events, test, saved = (
        split.before_test,
        folder / "events.csv",
        folder / "test.csv",
        folder / "model",
    )
    log.to_frame().write_csv(events)
    split.test.to_frame().write_csv(test)

    def python(code):
        return fastest(lambda: run([sys.executable, "-c", code]), 2)

    def command(*arguments):
        return run([*COMMAND, *arguments])[0]

    imports = "import torch, polars", python("import torch, polars")
    yield (
        "--help",
        "command",
        command("--help"),
        "import typer, pydantic",
        python("import typer.rich_utils, pydantic.main"),
    )
    bare = f"import polars; polars.read_csv({str(events)!r}, try_parse_dates=True)"
    yield (
        "inspect",
        "command",
        command("inspect", events),
        "read_csv, in a new process",
        python(bare),
    )
    yield (
        "read",
        "Python",
        fastest(lambda: sr.read_events(events)),
        "read_csv",
        fastest(lambda: pl.read_csv(events, try_parse_dates=True)),
    )
    yield "train hybrid", "command", command("train", events, "--out", saved), *imports
    for name in MODELS if each_model else ():
        trained = "epochs" in model_class(name).options_type.model_fields
        if name != "hybrid" and not (name == "uipl" and len(log.behaviors) > 5):
            model = sr.create(name, **({"epochs": 1} if trained else {}))
            yield (
                f"train {name}" + ", 1 epoch" * trained,
                "Python",
                fastest(lambda: model.fit(log, split.test), 1),
                "",
                None,
            )

    model, user, items = sr.load(saved), log.users.text[3], log.items.text
    guest = [{"item_id": item, "behavior": "cart"} for item in items[:5]]
    requests = {
        "one user": {"users": user},
        "guest": {"users": "guest", "events": guest},
        "half allowed": {"users": user, "allow": items[::2][:5000]},
        "explained": {"users": user, "explain": True},
    }
    yield "load", "Python", fastest(lambda: sr.load(saved)), "", None
    for label, asked in requests.items():
        yield label, "Python", fastest(lambda: model.recommend(**asked), 10), "", None
    everyone = "all users", fastest(model.recommend, 1)
    yield "all users", "Python", everyone[1], "", None
    yield (
        "all users, explained",
        "Python",
        fastest(lambda: model.recommend(explain=True), 1),
        *everyone,
    )
    yield "evaluate", "Python", fastest(lambda: str(sr.evaluate(model, split.test)), 1), *everyone
    yield "similar", "Python", fastest(lambda: model.similar(items[0]), 10), "", None
    yield "export", "Python", fastest(lambda: model.export(folder / "vectors")), "", None
    results = sr.compare(log, ["recent", "popular"])
    yield "report", "Python", fastest(lambda: results.report(folder / "report.html"), 2), "", None

    batch = "imports, and all users", imports[1] + everyone[1]
    yield "one user", "command", command("recommend", saved, "--user", user), *imports
    yield "all users", "command", command("recommend", saved, "--out", folder / "lists.csv"), *batch
    yield "evaluate", "command", command("evaluate", saved, "--test", test), *batch
    yield "similar", "command", command("similar", saved, "--item", items[0]), *imports
    yield "export", "command", command("export", saved, "--out", folder / "vectors"), *imports

    with serving(saved) as (url, _), httpx.Client(base_url=url, trust_env=False) as client:
        empty = "empty route", fastest(lambda: client.post("/empty"), 20)
        for label, asked in requests.items():
            body = {key.replace("users", "user_id"): value for key, value in asked.items()}
            yield (
                label,
                "HTTP",
                fastest(lambda: client.post("/v1/recommend", json=body).raise_for_status(), 20),
                *empty,
            )
        yield (
            "similar",
            "HTTP",
            fastest(lambda: client.get(f"/v1/items/{items[0]}/similar").raise_for_status(), 20),
            *empty,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", action="append", choices=LOGS)
    parser.add_argument("--each-model", action="store_true", help="also train every model")
    given, table = parser.parse_args(), {}
    names = given.log or list(LOGS)
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            for feature, interface, seconds, floor, least in measure(
                LOGS[name](), Path(folder), given.each_model
            ):
                cell = f"{1000 * seconds:,.0f}" + (f" ({seconds / least:.1f}x)" if least else "")
                table.setdefault((feature, interface, floor), {})[name] = cell
    header("Feature", "Interface", "Floor", *(f"{name}, ms" for name in names))
    for key, cells in table.items():
        row(*key, *(cells.get(name, "") for name in names))


if __name__ == "__main__":
    main()
