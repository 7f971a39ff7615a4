"""The saved-model folder: a versioned manifest, and the files that it names.

Each file carries its checksum in its name, so a save adds files beside the old ones and then
replaces the manifest in one step. A reader sees the old model or the new one, never a mixture.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from spectrarec.errors import ModelFolderError, listing
from spectrarec.storage.atomic import write_bytes

FORMAT = "spectrarec-model"
FORMAT_VERSION = 2
MANIFEST = "manifest.json"
CHECKPOINTS = ".checkpoints"
_LOCK = ".saving"
_CLUTTER = (".gitkeep", ".keep", ".gitignore", ".DS_Store", "Thumbs.db", "desktop.ini")
_STEMS = "users|aliases|items|orders|events|weights|catalogue"
_PART = rf"(?:{_STEMS})-[0-9a-f]{{16}}\.(?:json|parquet|safetensors)"
_OUR_FILE = re.compile(rf"{_PART}|\.(?:{_PART}|{MANIFEST})\.[0-9a-f]+\.partial")


def require_replaceable(folder: Path) -> None:
    """Refuse a path that holds anything but a model, or the remains of saving one."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise ModelFolderError(f"{folder} is a file. A model is saved as a folder.")
    names = {path.name for path in folder.iterdir()}
    foreign = sorted(
        n for n in names - {CHECKPOINTS, _LOCK, *_CLUTTER} if not _OUR_FILE.fullmatch(n)
    )
    has_parts = any(re.fullmatch(_PART, name) for name in names)
    if foreign and not (MANIFEST in names and has_parts):
        raise ModelFolderError(
            f"{folder} is not a model folder (it holds {listing(foreign, 3)}), so it is left "
            "as it is. Name a new or empty folder."
        )


def is_model_file(path: Path) -> bool:
    return (path.parent / MANIFEST).exists() and (
        path.name == MANIFEST or bool(_OUR_FILE.fullmatch(path.name))
    )


def shared_mode(folder: Path) -> int:
    """The permissions that all of a model's files have. Its owner can always read and write."""
    mode = 0o666
    for path in filter(is_model_file, folder.iterdir()):
        with suppress(FileNotFoundError):  # a save removed it meanwhile
            mode &= path.stat().st_mode
    return mode | 0o600


def write_folder(
    folder: Path, description: Mapping[str, Any], parts: Mapping[str, bytes], mode: int
) -> None:
    """Save `parts`, by file name, under a manifest that holds `description`.

    No file has a permission that `mode`, or a file of the model that it replaces, lacks.
    """
    require_replaceable(folder)
    folder.mkdir(parents=True, exist_ok=True)
    # Without the lock, one of two saves could sweep away the other's files.
    with FileLock(folder / _LOCK):
        files, mode = {}, mode & shared_mode(folder)
        for name, content in parts.items():
            checksum = _checksum(content)
            stem, suffix = name.split(".")
            files[name] = {"file": f"{stem}-{checksum[:16]}.{suffix}", "sha256": checksum}
            write_bytes(folder / files[name]["file"], content, mode)
        manifest = {"format": FORMAT, "version": FORMAT_VERSION, **description, "files": files}
        manifest["sha256"] = _manifest_checksum(manifest)
        write_bytes(folder / MANIFEST, json.dumps(manifest, indent=1).encode() + b"\n", mode)
        current = {entry["file"] for entry in files.values()}
        for path in folder.iterdir():
            if _OUR_FILE.fullmatch(path.name) and path.name not in current:
                path.unlink()


def read_folder(folder: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The manifest and the checked content of every file."""
    manifest = read_manifest(folder)
    parts = {}
    for name, entry in manifest["files"].items():
        if not re.fullmatch(_PART, entry["file"]):
            raise _damaged(folder, f"its manifest names the file {entry['file']!r}")
        try:
            parts[name] = (folder / entry["file"]).read_bytes()
        except FileNotFoundError:
            if read_manifest(folder) != manifest:  # a save replaced the model meanwhile
                return read_folder(folder)
            raise _damaged(folder, f"{entry['file']} is missing") from None
        if _checksum(parts[name]) != entry["sha256"]:
            raise _damaged(folder, f"{entry['file']} does not match its checksum")
    return manifest, parts


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        if (folder / CHECKPOINTS).exists():
            reason = "its training has not finished. `train --resume` goes on with it"
        else:
            reason = f"it has no {MANIFEST}" if folder.exists() else "there is no such folder"
        raise ModelFolderError(f"{folder} is not a saved model: {reason}.") from None
    except ValueError:
        raise _damaged(folder, f"{MANIFEST} is not valid JSON") from None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise ModelFolderError(f"{folder} is not a saved model: its {MANIFEST} is not ours.")
    if isinstance(manifest.get("version"), int) and manifest["version"] > FORMAT_VERSION:
        raise ModelFolderError(
            f"{folder} is saved in format {manifest['version']}, which is newer than this "
            f"spectrarec reads (format {FORMAT_VERSION}). Upgrade spectrarec."
        )
    if manifest.get("sha256") != _manifest_checksum(manifest):
        raise _damaged(folder, f"{MANIFEST} does not match its checksum")
    return manifest


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _manifest_checksum(manifest: Mapping[str, Any]) -> str:
    fields = {key: value for key, value in manifest.items() if key != "sha256"}
    return _checksum(json.dumps(fields, sort_keys=True).encode())


def _damaged(folder: Path, reason: str) -> ModelFolderError:
    return ModelFolderError(
        f"The model in {folder} is damaged: {reason}. Restore it from a copy, or train it again."
    )
