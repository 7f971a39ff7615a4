"""The event log inside a saved model, which needs it to know what each user has seen.

The shop's statistics are saved with it, so that loading reads no event.
"""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from spectrarec.arrays import offsets_of, part_of
from spectrarec.data.behaviors import BehaviorRules
from spectrarec.data.catalogue import Catalogue
from spectrarec.data.counts import ItemCounts
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Events, Histories
from spectrarec.data.ids import Vocabulary
from spectrarec.data.lines import NO_LINES, OrderLines
from spectrarec.data.repeats import Repeats
from spectrarec.storage.ids import SavedVocabulary, content_of, index_of, json_bytes
from spectrarec.storage.mapped import arrays_in, safetensors_of

Arrays = Mapping[str, NDArray[Any]]


def pack_log(log: EventLog) -> tuple[dict[str, Any], dict[str, Sequence[NDArray[Any]]]]:
    """The log's entry in the manifest, and the pieces of each of its files."""
    orders = (log.lines or NO_LINES).orders
    sides = {"users": log.users, "items": log.items} | ({"orders": orders} if orders else {})
    description = {
        "behaviors": list(log.behaviors),
        "timed": log.timed,
        "simulated": log.simulated,
        "rules": log.rules.model_dump(mode="json"),
        "columns": dict(log.columns),
        "reading": dict(log.reading),
        "dated": log.dated,
        "exclude_seen": log.excluding().exclude_seen,
        "ids": {name: [len(side), str(side.dtype)] for name, side in sides.items()},
    }
    kinds = {"all": log} | ({"net": log.net} if log.has_feedback else {})
    tables = {
        "events": {f"{k}.{n}": a for k, own in kinds.items() for n, a in columns_of(own).items()},
        "counts": {f"{k}.{n}": a for k, own in kinds.items() for n, a in _statistics(own).items()},
        "index": index_of(log.users),
    }
    parts: dict[str, Sequence[NDArray[Any]]] = {
        f"{name}.safetensors": safetensors_of({n: [a] for n, a in arrays.items()})
        for name, arrays in tables.items()
    }
    parts |= {f"{name}.json": [content_of(side)] for name, side in sides.items()}
    if log.users.aliases:
        parts["aliases.json"] = [json_bytes(log.users.aliases)]
    if (catalogue := log.catalogue) is not None:
        description["catalogue"] = {"roles": {**catalogue.roles}, "choices": {**catalogue.choices}}
        # The shop's columns are nested, so that none can clash with these.
        flags = {"in_stock": catalogue.in_stock, "described": catalogue.described}
        table = pl.DataFrame({"cells": catalogue.table.to_struct(), **flags})
        table.write_parquet(content := io.BytesIO())
        parts["catalogue.parquet"] = [np.frombuffer(content.getvalue(), np.uint8)]
    return description, parts


def unpack_log(manifest: Mapping[str, Any], parts: Arrays, mode: int) -> EventLog:
    description = manifest["log"]
    settings = {
        "columns": description.get("columns", {}),
        "reading": description.get("reading", {}),
        "dated": description.get("dated", True),
        "mode": mode,
        "behaviors": tuple(description["behaviors"]),
        "timed": description["timed"],
        "rules": BehaviorRules.parse(description["rules"]),
        "simulated": description["simulated"],
    }
    if manifest["version"] == 1:
        # It always left bought items out, and a saved model's lists must not change unasked.
        log = EventLog(**_format_1(parts), **settings)
        return log.excluding((log.target, "dislike", "refund"))
    events, counts, index = (
        arrays_in(parts[f"{n}.safetensors"]) for n in ("events", "counts", "index")
    )
    extras = {"users": (parts.get("aliases.json"), index)}
    ids = {
        name: SavedVocabulary(
            size, getattr(pl, dtype), parts[f"{name}.json"], *extras.get(name, ())
        )
        for name, (size, dtype) in description["ids"].items()
    }
    catalogue = description.get("catalogue")
    history, lines = from_columns(part_of(events, "all."), ids.get("orders"))
    log = EventLog(
        ids["users"],
        ids["items"],
        history=history,
        lines=lines,
        **settings,
        exclude_seen=tuple(description["exclude_seen"]),
        catalogue=catalogue
        and _catalogue(ids["items"], parts["catalogue.parquet"], mode, catalogue),
    )
    _remember(log, part_of(counts, "all."))
    if net := part_of(events, "net."):
        log.remember_net(*from_columns(net, ids.get("orders")))
        _remember(log.net, part_of(counts, "net."))
    return log


def columns_of(log: EventLog) -> Arrays:
    history = {n: a for n, a in log.history.arrays._asdict().items() if log.timed or n != "time"}
    return {**history, **(log.lines or NO_LINES).arrays}


def from_columns(columns: Arrays, orders: Vocabulary | None) -> tuple[Histories, OrderLines | None]:
    """The reverse of `columns_of`."""
    arrays = {"time": np.zeros(len(columns["item"]), np.int64), **columns}
    history = Histories(*map(arrays.pop, Events._fields))
    return history, OrderLines(orders, arrays) if arrays else None


def _statistics(log: EventLog) -> Arrays:
    pairs = {"time_span": np.array(log.time_span), "repeats": np.array(log.repeats)}
    return {**log.item_counts._asdict(), "recent_popularity": log.recent_popularity, **pairs}


def _remember(log: EventLog, saved: Arrays) -> None:
    vars(log).update(
        item_counts=ItemCounts(*(saved[name] for name in ItemCounts._fields)),
        recent_popularity=saved["recent_popularity"],
        time_span=tuple(saved["time_span"].tolist()),
        repeats=Repeats(*saved["repeats"].tolist()),
    )


def _catalogue(
    items: Vocabulary, content: NDArray[Any], mode: int, description: Mapping[str, Any]
) -> Catalogue:
    table = pl.read_parquet(content.tobytes()).rechunk()
    in_stock, described = (table[n].to_numpy(writable=True) for n in ("in_stock", "described"))
    cells = table["cells"].struct.unnest()
    return Catalogue(items, cells, in_stock=in_stock, described=described, mode=mode, **description)


def _format_1(parts: Arrays) -> dict[str, Any]:
    users, items, events = (
        pl.read_parquet(parts[f"{name}.parquet"].tobytes()) for name in ("users", "items", "events")
    )
    history = Histories(
        offsets_of(users["events"].to_numpy()),
        np.array(events["item"], np.int32),
        np.array(events["behavior"], np.int16),
        np.array(events["time"], np.int64),
    )
    ids = {"users": users, "items": items}
    return {"history": history} | {n: Vocabulary(side["id"].rechunk()) for n, side in ids.items()}
