"""The saved-model folder: a versioned manifest, and the files that it names.

Each file carries its checksum in its name, so a save adds files beside the old ones and then
replaces the manifest in one step. A reader sees the old model or the new one, never a mixture.
The manifest holds that of the previous model too, whose files stay.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from numpy.typing import NDArray

from spectrarec.errors import ModelFolderError
from spectrarec.storage.atomic import replacing, write_bytes
from spectrarec.storage.mapped import chunks_of, read_content
from spectrarec.text import quoted
from spectrarec.threads import parallel_map

FORMAT = "spectrarec-model"
FORMAT_VERSION = 2
MANIFEST = "manifest.json"
CHECKPOINTS = ".checkpoints"
_LOCK = ".saving"
# A larger file is mapped, and is checked again only once its size or its time has changed.
LARGE_FILE = 16 << 20  # bytes
_CLUTTER = (".gitkeep", ".keep", ".gitignore", ".DS_Store", "Thumbs.db", "desktop.ini")
_STEMS = "users|aliases|items|orders|index|events|counts|weights|catalogue"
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
            f"{folder} is not a model folder (it holds {quoted(foreign, 3)}), so it is left "
            "as it is. Name a new or empty folder."
        )
    if MANIFEST in names:
        try:
            read_manifest(folder)
        except ModelFolderError as error:
            raise ModelFolderError(
                f"{error} It is left as it is, since it may name users whom it was told to forget. "
                "To start afresh, name a new folder, and run `forget` on that again."
            ) from None


def is_model_file(path: Path) -> bool:
    return (path.parent / MANIFEST).exists() and (
        path.name == MANIFEST or bool(_OUR_FILE.fullmatch(path.name))
    )


def shared_mode(folder: Path, names: Iterable[str] | None = None) -> int:
    """The permissions that the named files all have; by default, those of the current model.

    Their owner can always read and write.
    """
    if names is None:
        files = (manifest_in(folder) or {}).get("files", {})
        names = [MANIFEST, *(entry["file"] for entry in files.values())]
    mode = 0o666
    for path in map(folder.joinpath, names):
        with suppress(FileNotFoundError):  # a save removed it meanwhile
            mode &= path.stat().st_mode
    return mode | 0o600


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Be the folder's only writer. At the end, every file that no model needs is removed."""
    require_replaceable(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.resolve() / _LOCK, is_singleton=True):  # so that blocks may nest
        try:
            yield
        finally:
            if manifest := manifest_in(folder):
                needed = _file_names(manifest)
                for path in folder.iterdir():
                    if _OUR_FILE.fullmatch(path.name) and path.name not in needed:
                        path.unlink()


def stage(
    folder: Path,
    description: Mapping[str, Any],
    parts: Mapping[str, Sequence[NDArray[Any]]],
    mode: int,
) -> dict[str, Any]:
    """Write `parts`, the pieces of each file, and return their manifest, with `description`.

    No file has a permission that `mode`, or a file of the model that it replaces, lacks.
    """
    mode &= shared_mode(folder)

    def written(name: str) -> dict[str, Any]:
        digest, (stem, suffix) = hashlib.sha256(), name.split(".")
        for chunk in chunks_of(parts[name]):
            digest.update(chunk)
        checksum = digest.hexdigest()
        path = folder / f"{stem}-{checksum[:16]}.{suffix}"
        if not (path.exists() and _checksum_of_file(path) == checksum):
            with replacing(path, mode) as draft, draft.open("wb") as file:
                file.writelines(chunks_of(parts[name]))
        _restrict(path, mode)
        stamp = _stamp(path)
        return {"file": path.name, "sha256": checksum} | ({"stamp": stamp} if stamp else {})

    files = dict(zip(parts, parallel_map(written, parts), strict=True))
    return {"format": FORMAT, "version": FORMAT_VERSION, **description, "files": files}


def commit(folder: Path, current: Mapping[str, Any], previous: Mapping[str, Any] | None) -> None:
    """The one step that changes what the folder holds. Call it while `writing`."""

    def alone(manifest: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in manifest.items() if key not in ("previous", "sha256")}

    manifest = alone(current) | ({"previous": alone(previous)} if previous else {})
    manifest["sha256"] = _manifest_checksum(manifest)
    mode = shared_mode(folder, [entry["file"] for entry in current["files"].values()])
    for name in _file_names(manifest):  # the previous model holds nearly the same events
        with suppress(FileNotFoundError):
            _restrict(folder / name, mode)
    _sync(folder)  # after a power cut, a manifest must not name files that never arrived
    write_bytes(folder / MANIFEST, json.dumps(manifest, indent=1).encode() + b"\n", mode)
    with suppress(OSError):  # the model is in place, so the save has not failed
        _sync(folder)


def read_folder(
    folder: Path, without: tuple[str, ...] = (), mapped: bool = True
) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """The manifest and the checked content of its files."""
    manifest = read_manifest(folder)
    try:
        return manifest, read_parts(folder, manifest, without, mapped)
    except ModelFolderError:
        if read_manifest(folder) == manifest:
            raise
    return read_folder(folder, without, mapped)  # a save replaced the model meanwhile


def read_parts(
    folder: Path, manifest: Mapping[str, Any], without: tuple[str, ...] = (), mapped: bool = True
) -> dict[str, NDArray[Any]]:
    """The bytes of each file."""
    files = {name: entry for name, entry in manifest["files"].items() if name not in without}
    for entry in files.values():
        if not re.fullmatch(_PART, entry["file"]):
            raise _damaged(folder, f"its manifest names the file {entry['file']!r}")

    def checked(entry: Mapping[str, Any]) -> NDArray[Any]:
        path = folder / entry["file"]
        try:
            stamp = _stamp(path)
            untouched = stamp is not None and stamp == entry.get("stamp")
            if not (untouched or _checksum_of_file(path) == entry["sha256"]):
                raise _damaged(folder, f"{path.name} does not match its checksum")
            return read_content(path, mapped and stamp is not None)
        except FileNotFoundError:
            raise _damaged(folder, f"{path.name} is missing") from None

    return dict(zip(files, parallel_map(checked, files.values()), strict=True))


def manifest_in(folder: Path) -> dict[str, Any] | None:
    """None if there is none that can be read."""
    try:
        return read_manifest(folder)
    except ModelFolderError:
        return None


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except FileNotFoundError, NotADirectoryError:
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


def _file_names(manifest: Mapping[str, Any]) -> set[str]:
    own = {entry["file"] for entry in manifest["files"].values()}
    return own | _file_names(manifest["previous"]) if "previous" in manifest else own


def _stamp(path: Path) -> list[int] | None:
    """Of a large file."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns] if status.st_size >= LARGE_FILE else None


def _restrict(path: Path, mode: int) -> None:
    if (own := path.stat().st_mode) & 0o666 & ~mode:
        path.chmod(own & mode)


def _sync(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _checksum_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _manifest_checksum(manifest: Mapping[str, Any]) -> str:
    fields = {key: value for key, value in manifest.items() if key != "sha256"}
    return _checksum(json.dumps(fields, sort_keys=True).encode())


def _damaged(folder: Path, reason: str) -> ModelFolderError:
    return ModelFolderError(
        f"The model in {folder} is damaged: {reason}. Restore it from a copy, or train a new one."
    )
