"""A folder's two models: saving one over another, and returning to the previous one."""

import shutil
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spectrarec.data.forgotten import Forgotten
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
from spectrarec.storage.saved import SavedModel, read_log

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
    read_manifest(folder)
    with writing(folder):
        current = read_manifest(folder)
        if not (previous := current.get("previous")):
            raise ModelFolderError(f"{folder} holds no previous model to return to.")
        read_parts(folder, previous)
        if current.get("updated_at") != current.get("events_updated_at"):
            # Stock that was sent on its own is still true.
            model = opened(SavedModel.read(folder, previous), folder, "cpu")
            previous = model.update(items=read_log(folder)[1].catalogue).to_saved().stage(folder)
        commit(folder, previous, current)
    return {**previous}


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
