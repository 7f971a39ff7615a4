"""The event log inside a saved model, which needs it to know what each user has seen."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from spectrarec.arrays import offsets_of
from spectrarec.data.behaviors import BehaviorRules
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Histories
from spectrarec.data.ids import Vocabulary


def pack_log(log: EventLog) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The log's entry in the manifest, and its files."""
    history = log.history
    description = {
        "behaviors": list(log.behaviors),
        "timed": log.timed,
        "simulated": log.simulated,
        "rules": log.rules.model_dump(mode="json"),
    }
    tables = {
        "users": pl.DataFrame({"id": log.users.ids, "events": history.lengths}),
        "items": pl.DataFrame({"id": log.items.ids}),
        "events": pl.DataFrame(
            {"item": history.item, "behavior": history.behavior, "time": history.time}
        ),
    }
    return description, {f"{name}.parquet": _parquet(table) for name, table in tables.items()}


def unpack_log(description: Mapping[str, Any], parts: Mapping[str, bytes]) -> EventLog:
    users, items, events = (
        pl.read_parquet(parts[f"{name}.parquet"]) for name in ("users", "items", "events")
    )
    history = Histories(
        offsets_of(users["events"].to_numpy()),
        np.array(events["item"], np.int32),
        np.array(events["behavior"], np.int16),
        np.array(events["time"], np.int64),
    )
    return EventLog(
        Vocabulary(users["id"].rechunk()),
        Vocabulary(items["id"].rechunk()),
        tuple(description["behaviors"]),
        history,
        timed=description["timed"],
        rules=BehaviorRules.parse(description["rules"]),
        simulated=description["simulated"],
    )


def _parquet(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.write_parquet(buffer, compression="lz4")
    return buffer.getvalue()
