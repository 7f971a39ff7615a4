"""The interface that users call, the same for every model."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from spectrarec.data.changes import without_events
from spectrarec.data.events import ITEM, USER
from spectrarec.data.histories import DAY
from spectrarec.data.horizon import horizon_for
from spectrarec.data.products.reader import with_items
from spectrarec.data.reading.reader import read_events, read_related
from spectrarec.errors import InputError
from spectrarec.models.fitting import checkpoint_folder, training_data
from spectrarec.models.saving import forgotten_in, save_model
from spectrarec.models.updating import Sizes
from spectrarec.models.upkeep import Upkeep, now
from spectrarec.options import Options
from spectrarec.storage.atomic import replacing
from spectrarec.storage.saved import SavedModel
from spectrarec.storage.tables import require_own_table
from spectrarec.threads import thread_limit
from spectrarec.training.run import Epoch, Run, choose_device, torch_scope


class Recommender[Config: Options](Upkeep[Config]):
    """The base of every model. A model's options are its keyword arguments."""

    trained_at: str | None = None

    def __init_subclass__(cls, **settings: Any) -> None:
        """Show a model's options in `help()`, and in a notebook's tooltip."""
        super().__init_subclass__(**settings)
        if "name" in vars(cls):
            cls.__signature__ = cls.options_type.signature()  # type: ignore[attr-defined]
            cls.__doc__ = f"{cls.__doc__}\n\n{cls.options_type.describe()}".rstrip()

    def __repr__(self) -> str:
        changed = [f"{name}={value!r}" for name, value in self.options.changed.items()]
        return f"{type(self).__name__}({', '.join(changed)})"

    def fit(
        self,
        events: Any,
        valid: Any = None,
        *,
        items: Any = None,
        horizon: str | timedelta | None = None,
        exclude_seen: str | Iterable[str] | None = None,
        seed: int = 0,
        device: str = "auto",
        threads: int | None = None,
        progress: bool = False,
        checkpoints: str | Path | None = None,
        resume: bool = False,
        on_epoch: Callable[[Epoch], None] | None = None,
    ) -> Self:
        """Learn from events, and return the model.

        Args:
            events: An event log, or anything that `read_events` reads unaided.
            valid: Purchases to stop early on, and not to learn from. Without them, the model
                holds some out, stops early on them, and then learns from them too.
            items: A catalogue: a file or a table with a row per product, or what `read_items`
                gives. It allows filters and titles, and lets products without events be listed.
            horizon: How far ahead the coming days reach, such as "14d". By default it is sized
                from the log.
            exclude_seen: The behaviours whose items are left out of a user's list, or "all" or
                "none". By default, dislikes and returns; and the target too, unless the log shows
                that people rebuy. Early stopping and the model's lists follow it.
            seed: The same events, options, seed and threads give the same model on a CPU. On a GPU,
                sums are added in no fixed order, so runs differ a little.
            device: "auto", "cpu" or "cuda".
            threads: The most threads to use. By default, one per core.
            progress: Show each epoch on standard error.
            checkpoints: A folder in which each finished epoch is kept.
            resume: Go on from the last epoch in `checkpoints`.
            on_epoch: Called after each epoch, with its loss and validation figure.
        """
        log = with_items(read_events(events), items).excluding(exclude_seen)
        later = None if valid is None else read_related(valid, log, "valid")
        log = without_events(log, self.forgotten.events_in(log))
        self.require_usable(log)
        log, held = training_data(log, later)
        seed, self.curve, self.validation = int(seed), [], {}
        self.horizon = horizon_for(log.net, horizon)
        self.device = choose_device(device, self.trains_with_torch)
        settings = (self.name, self.options.model_dump_json(), seed, self.horizon, log.exclude_seen)
        inputs = (*settings, log, later)
        folder = checkpoint_folder(Path(checkpoints), inputs, resume) if checkpoints else None
        run = Run(seed, self.device, progress, folder, on_epoch, self.name, self.horizon)
        try:
            with torch_scope(self.device, self.trains_with_torch), thread_limit(threads):
                self.train(log.net, held, run)
        except BaseException:
            self._log = None  # half a model must not serve lists or be saved
            raise
        self.seed, self.trained_at = seed, now()
        self.updated_at = self.events_updated_at = None
        self.stock_changes = {}
        self.trained_on, self._counted = Sizes.of(log), len(log)
        return self

    def export(self, folder: str | Path) -> None:
        """Write vectors whose dot products rank items, for a vector store.

        Args:
            folder: Gets users.parquet and items.parquet, each with an id and a `vector` column.
        """
        sides = (("users", USER, self.log.users), ("items", ITEM, self.log.items))
        for path in (Path(folder) / f"{name}.parquet" for name, *_ in sides):
            require_own_table(path, "vector")
        for (name, column, ids), table in zip(sides, self.vectors(), strict=True):
            vectors = pl.Series(np.ascontiguousarray(table))
            with replacing(Path(folder) / f"{name}.parquet") as draft:
                pl.DataFrame({column: ids.ids, "vector": vectors}).write_parquet(draft)

    def describe(self) -> dict[str, Any]:
        """What the model is, what it learned from, and how it did on validation."""
        log, catalogue = self.log, self.log.catalogue
        return {
            "model": self.name,
            "options": self.options.model_dump(mode="json"),
            "seed": self.seed,
            "trained_at": self.trained_at,
            "updated_at": self.updated_at,
            "retraining_due": self.retraining_due,
            "events": len(self.events),
            "users": len(self.log.users),
            "items": len(self.log.items),
            "catalogue": catalogue and catalogue.summary(self.events.item_events > 0),
            "behaviors": list(self.log.behaviors),
            "target": self.log.target,
            "simulated": self.log.simulated,
            "exclude_seen": [n for n in log.behaviors if n in (log.excluding().exclude_seen or ())],
            "lists_repeats": log.lists_repeats,
            "horizon_days": self.horizon / DAY if self.horizon and log.dated else None,
            "validation": self.validation,
        }

    def save(self, folder: str | Path) -> None:
        """Write a model folder, which `spectrarec.load` opens.

        Args:
            folder: A new or empty folder, or one that holds a model. An earlier model there
                stays whole until this one is. It is then kept for `rollback`, unless only
                products have changed.
        """
        if not str(folder):
            raise InputError("The folder to save the model in has an empty name.")
        save_model(self, Path(folder))

    def to_saved(self) -> SavedModel:
        curve = [asdict(epoch) for epoch in self.curve]
        upkeep = {
            "trained_on": self.trained_on._asdict(),
            "counted": self._counted,
            "events_updated_at": self.events_updated_at,
            "stock_changes": self.stock_changes,
            "forgotten": self.forgotten.hashes,
        }
        return SavedModel({**self.describe(), **upkeep, "curve": curve}, self.events, self.state())

    @classmethod
    def from_saved(cls, saved: SavedModel, device: str) -> Self:
        """The reverse of `to_saved`. Users call `spectrarec.load`."""
        model, manifest = cls(), saved.manifest
        model.options = type(model.options).parse(manifest["options"])
        model.seed, model.trained_at = manifest["seed"], manifest["trained_at"]
        model.validation = manifest["validation"]
        model.horizon = round(days * DAY) if (days := manifest.get("horizon_days")) else None
        model.curve = [Epoch(**epoch) for epoch in manifest["curve"]]
        model.updated_at, model.forgotten = manifest.get("updated_at"), forgotten_in(manifest)
        model.events_updated_at = manifest.get("events_updated_at")
        model.stock_changes = manifest.get("stock_changes", {})
        model.trained_on = Sizes(**manifest.get("trained_on") or Sizes.of(saved.log)._asdict())
        model._counted = manifest.get("counted", len(saved.log))
        model._restore_saved(saved, device)
        return model

    def _restore_saved(self, saved: SavedModel, device: str) -> None:
        self.device = choose_device(device, self.answers_with_torch)
        with torch_scope(self.device, self.answers_with_torch):
            self.restore(saved.log.net, saved.state)
