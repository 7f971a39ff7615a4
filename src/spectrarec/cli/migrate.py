"""The `migrate` command."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from spectrarec.cli import params
from spectrarec.cli.output import tell
from spectrarec.errors import MigrationWarning, ModelFolderError
from spectrarec.models.registry import load


def migrate(
    folder: params.Folder,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save it here. Default: in its own folder.")
    ] = None,
    device: params.Device = "auto",
    threads: params.Threads = None,
) -> None:
    """Save a model from an earlier release in the current format, so that it opens at once."""
    from spectrarec.storage.folder import (
        FORMAT_VERSION,
        read_manifest,
        require_replaceable,
        writing,
    )

    manifest, out = read_manifest(folder), out or folder
    if manifest["version"] == FORMAT_VERSION and out == folder:
        return tell(f"{folder} is in the current format already.")
    require_replaceable(out)
    tell(f"Migrating {folder}. A hybrid model is trained again from its own events.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", MigrationWarning)
        model = load(folder, device)
    with writing(out):
        if out == folder and read_manifest(folder) != manifest:
            raise ModelFolderError(f"Another model was saved to {folder} meanwhile, and is kept.")
        model.save(out)
    return tell(f"Saved the {model.name} model to {out}, in format {FORMAT_VERSION}.")
