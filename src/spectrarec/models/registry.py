"""Every model by name. A model's module is imported only when it is asked for."""

from __future__ import annotations  # `inspect.signature` would look for the names below

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spectrarec.errors import InputError, ModelFolderError
from spectrarec.text import quoted

if TYPE_CHECKING:
    from spectrarec.models.base import Recommender
    from spectrarec.storage.saved import SavedModel

DEFAULT_MODEL = "hybrid"
MODELS = {
    "hybrid": ("hybrid.model", "Hybrid"),
    "spectramb": ("graph.spectramb", "SpectraMB"),
    "pdb4rec": ("sequential.pdb4rec", "PDB4Rec"),
    "sasrec": ("sequential.sasrec", "SASRec"),
    "gru4rec": ("sequential.gru4rec", "GRU4Rec"),
    "fmlp": ("sequential.fmlp", "FMLP"),
    "missl": ("sequential.missl", "MISSL"),
    "lightgcn": ("graph.lightgcn", "LightGCN"),
    "simgcl": ("graph.simgcl", "SimGCL"),
    "mb-cgcn": ("graph.mb_cgcn", "MBCGCN"),
    "bcipm": ("graph.bcipm", "BCIPM"),
    "uipl": ("graph.uipl", "UIPL"),
    "mbgcn": ("graph.mbgcn", "MBGCN"),
    "pkef": ("graph.pkef", "PKEF"),
    "s-mbrec": ("graph.s_mbrec", "SMBRec"),
    "dembr": ("graph.dembr", "DeMBR"),
    "mbid": ("graph.mbid", "MBID"),
    "cascading-rank": ("graph.cascading_rank", "CascadingRank"),
    "itemknn": ("counting.itemknn", "ItemKNN"),
    "cobought": ("counting.cobought", "CoBought"),
    "rp3beta": ("counting.rp3beta", "RP3Beta"),
    "nextitem": ("counting.nextitem", "NextItem"),
    "svd": ("counting.svd", "SVD"),
    "content": ("counting.content", "Content"),
    "trending": ("counting.trending", "Trending"),
    "buy-again": ("counting.buy_again", "BuyAgain"),
    "recent": ("counting.recent", "Recent"),
    "popular": ("counting.popular", "Popular"),
}


def require_known(name: str) -> None:
    if name not in MODELS:
        raise InputError(f"Unknown model {name!r}. The models are: {quoted(MODELS, 99)}.")


def model_class(name: str) -> type[Recommender[Any]]:
    require_known(name)
    module, attribute = MODELS[name]
    found: type[Recommender[Any]] = getattr(
        importlib.import_module(f"spectrarec.models.{module}"), attribute
    )
    return found


def create(name: str = DEFAULT_MODEL, /, **options: Any) -> Recommender[Any]:
    """Make an untrained model, such as `create("itemknn", neighbors=50)`.

    Args:
        name: The model's name on the command line.
        **options: Its options, which `help()` of its class lists.
    """
    return model_class(name)(**options)


def load(folder: str | Path, device: str = "auto", *, mapped: bool = True) -> Recommender[Any]:
    """Open a saved model. It needs nothing but its folder, and never changes that.

    Args:
        folder: Written by `save` or by the `train` command, of this or any earlier release.
        device: "auto", "cpu" or "cuda", for a model that answers with torch.
        mapped: Leave large files on disk, and read only what is used. They may then be removed
            or replaced, but nothing may write into them while the model is in use.
    """
    from spectrarec.storage.saved import SavedModel

    return opened(SavedModel.read(Path(folder), mapped=mapped), Path(folder), device)


def opened(saved: SavedModel, folder: Path, device: str) -> Recommender[Any]:
    from spectrarec.models.migration import open_format_1

    if (name := saved.manifest["model"]) not in MODELS:
        raise ModelFolderError(
            f"{folder} holds the model {name!r}, which this spectrarec does not have. "
            "Upgrade spectrarec."
        )
    if saved.manifest["version"] == 1:
        return open_format_1(model_class(name), saved, folder, device)
    return model_class(name).from_saved(saved, device)
