"""The interface that users call, the same for every model."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
import safetensors.torch
import torch

from spectrarec.data.events import ITEM, USER
from spectrarec.data.reading.reader import read_events, read_related
from spectrarec.errors import InputError
from spectrarec.models.contract import Config, Model
from spectrarec.models.fitting import checkpoint_folder, training_data
from spectrarec.models.lists import lists_for, query_for, similar_items
from spectrarec.storage.atomic import replacing
from spectrarec.storage.folder import write_folder
from spectrarec.storage.logs import pack_log, unpack_log
from spectrarec.threads import thread_limit
from spectrarec.training.run import Epoch, Run, choose_device
from spectrarec.training.team import Team


class Recommender(Model[Config]):
    """Options are keyword arguments; docs/reference.md lists them for each model."""

    trained_at: str | None = None
    seed: int | None = None

    def __repr__(self) -> str:
        usual = self.options_type().model_dump()
        changed = [f"{k}={v!r}" for k, v in self.options.model_dump().items() if v != usual[k]]
        return f"{type(self).__name__}({', '.join(changed)})"

    def fit(
        self,
        events: Any,
        valid: Any = None,
        *,
        seed: int = 0,
        device: str = "auto",
        threads: int | None = None,
        progress: bool = False,
        checkpoints: str | Path | None = None,
        resume: bool = False,
        on_epoch: Callable[[Epoch], None] | None = None,
        team: Team | None = None,
    ) -> Self:
        """Learn from an event log, or from anything that `read_events` reads unaided.

        With `valid`, training stops early on those purchases and does not learn from them.
        Without, it holds some out, stops early on them, and then learns from them too.
        Each finished epoch is kept in the folder `checkpoints`, and `resume` goes on from there.
        """
        log = read_events(events)
        later = None if valid is None else read_related(valid, log, "valid")
        self.require_usable(log)
        log, held = training_data(log, later)
        self.device, self.curve, self.validation = choose_device(device), [], {}
        inputs = (self.name, self.options.model_dump_json(), seed, log, later)
        folder = checkpoint_folder(Path(checkpoints), inputs, resume) if checkpoints else None
        run = Run(seed, self.device, progress, folder, on_epoch, self.name, team or Team())
        gpus = [] if self.device.type == "cpu" else [torch.cuda.current_device()]
        try:
            with thread_limit(threads), torch.random.fork_rng(gpus), torch.no_grad():
                self.learn(log, held, run)
        except BaseException:
            self._log = None  # half a model must not serve lists or be saved
            raise
        self.seed, self.trained_at = seed, datetime.now(UTC).isoformat(timespec="milliseconds")
        return self

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        events: Any = None,
        allow: Any = None,
        deny: Any = None,
        exclude_seen: str | Iterable[str] | None = None,
        at: str | float | date | None = None,
        explain: bool = False,
        threads: int | None = None,
    ) -> pl.DataFrame:
        """The best K items for each user, or for all: user_id, item_id, score, rank, source.

        `events` adds fresh events to known users, or describes guests. `exclude_seen` names the
        behaviours whose items are left out, or is "all" or "none"; by default they are the target
        and `dislike`. `at` is the moment of asking: a time, or "last-event".
        """
        ids, query = query_for(self.log, users, k, events, allow, deny, exclude_seen, at)
        with thread_limit(threads):
            return lists_for(self, query, explain).to_frame(ids, self.log.items)

    def similar(self, items: Any, k: int = 10) -> pl.DataFrame:
        """The K items most like each given one: item_id, similar_item_id, score, rank."""
        return similar_items(self, items, k)

    def export(self, folder: str | Path) -> None:
        """Write users.parquet and items.parquet, each with an id and a `vector` column."""
        with torch.no_grad():
            vectors = self.vectors()
        sides = (("users", USER, self.log.users), ("items", ITEM, self.log.items))
        for (name, column, ids), table in zip(sides, vectors, strict=True):
            rows = np.ascontiguousarray(table.detach().cpu().numpy())
            with replacing(Path(folder) / f"{name}.parquet") as draft:
                pl.DataFrame({column: ids.ids, "vector": pl.Series(rows)}).write_parquet(draft)

    def describe(self) -> dict[str, Any]:
        """What the model is, what it learned from, and how it did on validation."""
        return {
            "model": self.name,
            "options": self.options.model_dump(mode="json"),
            "seed": self.seed,
            "trained_at": self.trained_at,
            "events": len(self.log),
            "users": len(self.log.users),
            "items": len(self.log.items),
            "behaviors": list(self.log.behaviors),
            "target": self.log.target,
            "simulated": self.log.simulated,
            "validation": self.validation,
        }

    def save(self, folder: str | Path) -> None:
        """Write a model folder. An earlier model there stays whole until this one is."""
        if not str(folder):
            raise InputError("The folder to save the model in has an empty name.")
        write_folder(Path(folder), *self.pack())

    def pack(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        """The manifest's fields, and the files of a model folder."""
        log, parts = pack_log(self.log)
        tensors = {name: t.detach().cpu().contiguous() for name, t in self.state().items()}
        parts["weights.safetensors"] = safetensors.torch.save(tensors)
        curve = [asdict(epoch) for epoch in self.curve]
        return {**self.describe(), "log": log, "curve": curve}, parts

    def unpack(self, manifest: Mapping[str, Any], parts: Mapping[str, bytes], device: str) -> Self:
        """The reverse of `pack`. Users call `spectrarec.load`."""
        self.device = choose_device(device)
        self.seed, self.trained_at = manifest["seed"], manifest["trained_at"]
        self.validation = manifest["validation"]
        self.curve = [Epoch(**epoch) for epoch in manifest["curve"]]
        state = safetensors.torch.load(parts["weights.safetensors"])
        with torch.no_grad(), torch.random.fork_rng([]):
            self.restore(unpack_log(manifest["log"], parts), state)
        return self
