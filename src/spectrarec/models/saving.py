"""Saving a model over another, which stays as the previous one but must forget the same people."""

import shutil
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spectrarec.data.forgotten import Forgotten
from spectrarec.errors import DataWarning, SpectrarecError
from spectrarec.models.registry import opened
from spectrarec.storage.folder import CHECKPOINTS, FORMAT_VERSION, commit, manifest_in, writing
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


def _is_of(model: Recommender[Any], manifest: Mapping[str, Any]) -> bool:
    """Saving a model again, perhaps without some users, makes no new version of it."""
    saved = manifest["version"], manifest["trained_at"], manifest.get("updated_at")
    return bool(saved == (FORMAT_VERSION, model.trained_at, model.updated_at))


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
