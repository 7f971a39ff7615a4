"""Handing objects to our own other processes, with their large arrays left in files.

This is pickle, so it is only for what a running job has just made. No saved model holds any.
"""

import io
import pickle
import secrets
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from spectrarec.storage.mapped import MappedFile, chunks_of

_SMALL = 1 << 16  # bytes


class _Pickler(pickle.Pickler):
    def __init__(self, out: io.BytesIO, spill: io.BufferedWriter | None) -> None:
        super().__init__(out, pickle.HIGHEST_PROTOCOL)
        self.spill = spill
        self.places: dict[int, tuple[Any, Any]] = {}  # an array that occurs twice is written once

    def persistent_id(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray) or value.dtype.hasobject or value.nbytes < _SMALL:
            return None
        if self.spill is None:
            found = MappedFile.holding(value)
            return found and (str(found[0].path), found[1], value.dtype, value.shape)
        if id(value) not in self.places:
            self.spill.write(bytes(-self.spill.tell() % 64))
            place = self.spill.name, self.spill.tell(), value.dtype, value.shape
            self.spill.writelines(chunks_of([value]))
            self.places[id(value)] = place, value
        return self.places[id(value)][0]


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes) -> None:
        super().__init__(io.BytesIO(content))
        self.files: dict[str, MappedFile] = {}

    def persistent_load(self, place: Any) -> Any:
        path, offset, dtype, shape = place
        if path not in self.files:
            self.files[path] = MappedFile.open(Path(path))
        return np.ndarray(shape, dtype, self.files[path], offset)


def packed(value: Any, folder: Path | None = None) -> bytes:
    """Mapped arrays are only named. With a `folder`, all large ones go to a new file in it."""
    out = io.BytesIO()
    if folder is None:
        _Pickler(out, None).dump(value)
    else:
        with (folder.resolve() / f"{secrets.token_hex(8)}.arrays").open("wb") as spill:
            (pickler := _Pickler(out, spill)).dump(value)
        if not pickler.places:
            Path(spill.name).unlink()
    return out.getvalue()


def unpacked(content: bytes, remove: bool = False) -> Any:
    """With `remove`, its file is removed once no array of it is left."""
    value = (unpickler := _Unpickler(content)).load()
    for file in unpickler.files.values() if remove else ():
        weakref.finalize(file, file.path.unlink, missing_ok=True)
    return value
