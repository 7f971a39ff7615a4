"""Every model by name. A model's module is imported only when it is asked for."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spectrarec.errors import InputError, ModelFolderError, listing
from spectrarec.storage.folder import read_folder

if TYPE_CHECKING:
    from spectrarec.models.base import Recommender

DEFAULT_MODEL = "hybrid"
MODELS = {
    "hybrid": ("hybrid.model", "Hybrid"),
    "spectramb": ("graph.spectramb", "SpectraMB"),
    "pdb4rec": ("sequential.pdb4rec", "PDB4Rec"),
    "sasrec": ("sequential.sasrec", "SASRec"),
    "gru4rec": ("sequential.gru4rec", "GRU4Rec"),
    "fmlp": ("sequential.fmlp", "FMLP"),
    "lightgcn": ("graph.lightgcn", "LightGCN"),
    "simgcl": ("graph.simgcl", "SimGCL"),
    "mb-cgcn": ("graph.mb_cgcn", "MBCGCN"),
    "bcipm": ("graph.bcipm", "BCIPM"),
    "uipl": ("graph.uipl", "UIPL"),
    "cascading-rank": ("graph.cascading_rank", "CascadingRank"),
    "itemknn": ("counting.itemknn", "ItemKNN"),
    "cobought": ("counting.cobought", "CoBought"),
    "nextitem": ("counting.nextitem", "NextItem"),
    "svd": ("counting.svd", "SVD"),
    "trending": ("counting.trending", "Trending"),
    "recent": ("counting.recent", "Recent"),
    "popular": ("counting.popular", "Popular"),
}


def model_class(name: str) -> "type[Recommender[Any]]":
    if name not in MODELS:
        raise InputError(f"Unknown model {name!r}. The models are: {listing(MODELS, 99)}.")
    module, attribute = MODELS[name]
    found: type[Recommender[Any]] = getattr(
        importlib.import_module(f"spectrarec.models.{module}"), attribute
    )
    return found


def create(name: str = DEFAULT_MODEL, /, **options: Any) -> "Recommender[Any]":
    """An untrained model by its name, such as `create("itemknn", neighbors=50)`."""
    return model_class(name)(**options)


def load(folder: str | Path, device: str = "auto") -> "Recommender[Any]":
    """Open a saved model. It needs nothing but its folder."""
    manifest, parts = read_folder(Path(folder))
    if manifest["model"] not in MODELS:
        raise ModelFolderError(
            f"{folder} holds the model {manifest['model']!r}, which this spectrarec does not "
            "have. Upgrade spectrarec."
        )
    return create(manifest["model"], **manifest["options"]).unpack(manifest, parts, device)
