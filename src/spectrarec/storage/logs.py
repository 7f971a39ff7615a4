"""The event log inside a saved model, which needs it to know what each user has seen."""

import io
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import safetensors.numpy

from spectrarec.arrays import offsets_of
from spectrarec.data.behaviors import BehaviorRules
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Events, Histories
from spectrarec.data.ids import Vocabulary
from spectrarec.data.lines import NO_LINES, OrderLines
from spectrarec.data.products.catalogue import Catalogue


def pack_log(log: EventLog) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The log's entry in the manifest, and its files."""
    lines = log.lines or NO_LINES
    sides = {"users": log.users, "items": log.items} | (
        {"orders": lines.orders} if lines.orders is not None else {}
    )
    description = {
        "behaviors": list(log.behaviors),
        "timed": log.timed,
        "simulated": log.simulated,
        "rules": log.rules.model_dump(mode="json"),
        "columns": dict(log.columns),
        "reading": dict(log.reading),
        "dated": log.dated,
        "exclude_seen": log.excluding().exclude_seen,
        "id_types": {name: str(side.ids.dtype) for name, side in sides.items()},
    }
    parts = {
        f"{name}.json": json.dumps(side.values, ensure_ascii=False).encode()
        for name, side in sides.items()
    }
    arrays = {
        name: a for name, a in log.history.arrays._asdict().items() if log.timed or name != "time"
    }
    parts["events.safetensors"] = safetensors.numpy.save({**arrays, **lines.arrays})
    if log.users.aliases:
        parts["aliases.json"] = json.dumps(log.users.aliases, ensure_ascii=False).encode()
    if (catalogue := log.catalogue) is not None:
        description["catalogue"] = {"roles": {**catalogue.roles}, "choices": {**catalogue.choices}}
        # The shop's columns are nested, so that none can clash with these.
        flags = {"in_stock": catalogue.in_stock, "described": catalogue.described}
        table = pl.DataFrame({"cells": catalogue.table.to_struct(), **flags})
        table.write_parquet(content := io.BytesIO())
        parts["catalogue.parquet"] = content.getvalue()
    return description, parts


def unpack_log(manifest: Mapping[str, Any], parts: Mapping[str, Any], mode: int) -> EventLog:
    description, lines = manifest["log"], None
    if manifest["version"] == 1:
        ids, history = _format_1(parts)
    else:
        ids = {
            name: pl.Series(json.loads(parts[f"{name}.json"]), dtype=getattr(pl, dtype))
            for name, dtype in description["id_types"].items()
        }
        arrays = parts["events.safetensors"]
        arrays.setdefault("time", np.zeros(len(arrays["item"]), np.int64))
        history = Histories(*map(arrays.pop, Events._fields))
        if arrays:
            lines = OrderLines(Vocabulary(ids["orders"]) if "orders" in ids else None, arrays)
    log = EventLog(
        Vocabulary(ids["users"], json.loads(parts.get("aliases.json", b"{}"))),
        Vocabulary(ids["items"]),
        history=history,
        lines=lines,
        columns=description.get("columns", {}),
        reading=description.get("reading", {}),
        dated=description.get("dated", True),
        mode=mode,
        behaviors=tuple(description["behaviors"]),
        timed=description["timed"],
        rules=BehaviorRules.parse(description["rules"]),
        simulated=description["simulated"],
    )
    if "catalogue" in description:
        table = pl.read_parquet(parts["catalogue.parquet"]).rechunk()
        in_stock, described = (table[n].to_numpy(writable=True) for n in ("in_stock", "described"))
        catalogue = Catalogue(
            log.items,
            table["cells"].struct.unnest(),
            in_stock=in_stock,
            described=described,
            mode=mode,
            **description["catalogue"],
        )
        log = replace(log, catalogue=catalogue)
    # Format 1 always left bought items out, and a saved model's lists must not change unasked.
    if manifest["version"] == 1:
        return log.excluding((log.target, "dislike", "refund"))
    return replace(log, exclude_seen=tuple(description["exclude_seen"]))


def _format_1(parts: Mapping[str, bytes]) -> tuple[dict[str, pl.Series], Histories]:
    users, items, events = (
        pl.read_parquet(parts[f"{name}.parquet"]) for name in ("users", "items", "events")
    )
    history = Histories(
        offsets_of(users["events"].to_numpy()),
        np.array(events["item"], np.int32),
        np.array(events["behavior"], np.int16),
        np.array(events["time"], np.int64),
    )
    return {"users": users["id"].rechunk(), "items": items["id"].rechunk()}, history
