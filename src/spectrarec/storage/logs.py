"""The event log inside a saved model, which needs it to know what each user has seen."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
import safetensors.numpy

from spectrarec.arrays import offsets_of
from spectrarec.data.behaviors import BehaviorRules
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Histories
from spectrarec.data.ids import Vocabulary


def pack_log(log: EventLog) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The log's entry in the manifest, and its files."""
    sides = {"users": log.users, "items": log.items}
    description = {
        "behaviors": list(log.behaviors),
        "timed": log.timed,
        "simulated": log.simulated,
        "rules": log.rules.model_dump(mode="json"),
        "id_types": {name: str(side.ids.dtype) for name, side in sides.items()},
    }
    parts = {
        f"{name}.json": json.dumps(side.values, ensure_ascii=False).encode()
        for name, side in sides.items()
    }
    arrays = {
        name: a for name, a in log.history.arrays._asdict().items() if log.timed or name != "time"
    }
    parts["events.safetensors"] = safetensors.numpy.save(arrays)
    return description, parts


def unpack_log(manifest: Mapping[str, Any], parts: Mapping[str, bytes]) -> EventLog:
    description = manifest["log"]
    if manifest["version"] == 1:
        users, items, history = _format_1(parts)
    else:
        users, items = (
            pl.Series(
                json.loads(parts[f"{name}.json"]), dtype=getattr(pl, description["id_types"][name])
            )
            for name in ("users", "items")
        )
        arrays = safetensors.numpy.load(parts["events.safetensors"])
        history = Histories(**{"time": np.zeros(len(arrays["item"]), np.int64), **arrays})
    return EventLog(
        Vocabulary(users),
        Vocabulary(items),
        tuple(description["behaviors"]),
        history,
        timed=description["timed"],
        rules=BehaviorRules.parse(description["rules"]),
        simulated=description["simulated"],
    )


def _format_1(parts: Mapping[str, bytes]) -> tuple[pl.Series, pl.Series, Histories]:
    users, items, events = (
        pl.read_parquet(parts[f"{name}.parquet"]) for name in ("users", "items", "events")
    )
    history = Histories(
        offsets_of(users["events"].to_numpy()),
        np.array(events["item"], np.int32),
        np.array(events["behavior"], np.int16),
        np.array(events["time"], np.int64),
    )
    return users["id"].rechunk(), items["id"].rechunk(), history
