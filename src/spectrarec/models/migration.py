"""Opening models that were saved in format 1."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spectrarec.arrays import offsets_of
from spectrarec.errors import MigrationWarning
from spectrarec.storage.saved import SavedModel

if TYPE_CHECKING:
    from spectrarec.models.base import Recommender


def open_format_1(
    kind: type[Recommender[Any]], saved: SavedModel, folder: Path, device: str
) -> Recommender[Any]:
    """The model that the folder holds. The folder itself is left as it is."""
    manifest, state = saved.manifest, dict(saved.state)
    if "ranker.center" in state:
        return _trained_again(kind, saved, folder, device)
    for prefix in ("", "itemknn."):  # alone, or standing in for a hybrid model
        if f"{prefix}item" in state:
            # Neighbours were [items, neighbours] tables, padded with the item -1.
            item, weight = state.pop(f"{prefix}item"), state.pop(f"{prefix}weight")
            state[f"{prefix}offsets"] = offsets_of((item >= 0).sum(1))
            state[f"{prefix}item"], state[f"{prefix}score"] = item[item >= 0], weight[item >= 0]
    if "sources" in manifest:
        manifest = {**manifest, "quota": [0, 0], "features": []}
    return kind.from_saved(replace(saved, manifest=manifest, state=state), device)


def _trained_again(
    kind: type[Recommender[Any]], saved: SavedModel, folder: Path, device: str
) -> Recommender[Any]:
    """A hybrid model's ranker read unnamed features, some of which no longer exist."""
    warnings.warn(
        f"{folder} was saved by spectrarec 0.1, whose ranker read other features. It is now "
        "trained again from its own events and options, so its lists will differ a little. The "
        f"folder is not changed. To wait only this once, run: spectrarec migrate {folder}",
        MigrationWarning,
        stacklevel=5,
    )
    manifest = saved.manifest
    model = kind(**manifest["options"]).fit(saved.log, seed=manifest["seed"], device=device)
    model.trained_at = manifest["trained_at"]
    return model
