"""A folder's two models: saving one over another, and returning to the previous one."""

import shutil
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spectrarec.data.forgotten import Forgotten
from spectrarec.data.products.changes import with_stock
from spectrarec.errors import DataWarning, ModelFolderError, SpectrarecError
from spectrarec.models.registry import opened
from spectrarec.storage.folder import (
    CHECKPOINTS,
    FORMAT_VERSION,
    commit,
    manifest_in,
    read_manifest,
    read_parts,
    writing,
)
from spectrarec.storage.saved import SavedModel

if TYPE_CHECKING:
    from spectrarec.models.base import Recommender


def forgotten_in(manifest: Mapping[str, Any] | None) -> Forgotten:
    return Forgotten((manifest or {}).get("forgotten", {}))


def save_model(model: Recommender[Any], folder: Path) -> None:
    with writing(folder):
        current = manifest_in(folder)
        theirs = forgotten_in(current)
        if model.forgotten | theirs != model.forgotten and (removed := model.leave_out(theirs)):
            warnings.warn(
                f"{removed:,} events are left out, of users whom {folder} was told to forget.",
                DataWarning,
                stacklevel=3,
            )
        previous = current and (current.get("previous") if _is_of(model, current) else current)
        if forgets_more := model.forgotten != theirs:
            previous = previous and _forgetting(folder, previous, model.forgotten)
        commit(folder, model.to_saved().stage(folder), previous)
        if forgets_more and (folder / CHECKPOINTS).exists():
            shutil.rmtree(folder / CHECKPOINTS)


def roll_back(folder: Path) -> dict[str, Any]:
    """Swap the current model and the previous one, whose manifest is returned."""
    read_manifest(folder)  # before the lock would make a folder
    with writing(folder):
        current = read_manifest(folder)
        if not (previous := current.get("previous")):
            raise ModelFolderError(f"{folder} holds no previous model to return to.")
        read_parts(folder, previous)
        if (stock := current.get("stock_changes")) and previous["log"].get("catalogue"):
            saved = SavedModel.read(folder, previous)  # stock that came on its own is still true
            previous = replace(saved, log=with_stock(saved.log, stock)).stage(folder)
        # The changes that it had seen itself are older than all of the other model's.
        previous = {key: value for key, value in previous.items() if key != "stock_changes"}
        commit(folder, previous, current)
    return previous


def _is_of(model: Recommender[Any], manifest: Mapping[str, Any]) -> bool:
    """Saving a model again, with other stock or without some users, makes no new version of it."""
    saved = manifest["version"], manifest["trained_at"], manifest.get("events_updated_at")
    return bool(saved == (FORMAT_VERSION, model.trained_at, model.events_updated_at))


def _forgetting(
    folder: Path, manifest: Mapping[str, Any], forgotten: Forgotten
) -> dict[str, Any] | None:
    """The manifest of that model without these people; None if that cannot be made."""
    try:
        model = opened(SavedModel.read(folder, manifest), folder, "cpu")
        model.leave_out(forgotten)
    except SpectrarecError as error:
        warnings.warn(f"The previous model is removed: {error}", DataWarning, stacklevel=4)
        return None
    return model.to_saved().stage(folder)
