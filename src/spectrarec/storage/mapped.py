"""Arrays that stay in their file: the system reads what is used, once for all processes."""

import json
import math
import mmap
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

CAN_MAP = os.name == "posix"  # Windows could not remove the file of a model that is in use
_CHUNK = 16 << 20  # bytes
_KINDS = {"f": "F", "i": "I", "u": "U"}


class MappedFile(mmap.mmap):
    """Its arrays are writable, as the compiled loops want them, but no write reaches the file."""

    path: Path
    address: int

    @classmethod
    def open(cls, path: Path) -> Self:
        with path.open("rb") as file:
            mapped = cls(file.fileno(), 0, access=mmap.ACCESS_COPY)
        mapped.path, mapped.address = path.resolve(), np.frombuffer(mapped, np.uint8).ctypes.data
        return mapped

    @staticmethod
    def holding(array: NDArray[Any]) -> tuple[MappedFile, int] | None:
        """The file that a contiguous array lies in, and where."""
        owner: Any = array
        while isinstance(owner, np.ndarray):
            owner = owner.base
        if isinstance(owner, MappedFile) and array.flags.c_contiguous and array.size:
            return owner, array.ctypes.data - owner.address
        return None


def read_content(path: Path, mapped: bool) -> NDArray[np.uint8]:
    if not (mapped and CAN_MAP):
        return np.fromfile(path, np.uint8)
    file = MappedFile.open(path)
    return np.ndarray(len(file), np.uint8, file)


def arrays_in(content: NDArray[np.uint8]) -> dict[str, NDArray[Any]]:
    """Of a safetensors file, without the copies that its library makes."""
    start = 8 + int(content[:8].view(np.uint64)[0])
    arrays = {}
    for name, entry in json.loads(content[8:start].tobytes()).items():
        if name != "__metadata__":
            kind, (first, last) = entry["dtype"], entry["data_offsets"]
            dtype = "?" if kind == "BOOL" else f"{kind[0].lower()}{int(kind[1:]) // 8}"
            arrays[name] = content[start + first : start + last].view(dtype).reshape(entry["shape"])
    return arrays


def safetensors_of(arrays: Mapping[str, Sequence[NDArray[Any]]]) -> list[NDArray[Any]]:
    """A file's content as a list of pieces. Each array is given in parts along its first axis."""
    header, size = {}, 0
    names = sorted(arrays, key=lambda name: (-arrays[name][0].itemsize, name))  # so all are aligned
    for name in names:
        first, *rest = arrays[name]
        shape = [sum(map(len, arrays[name])), *first.shape[1:]] if rest else first.shape
        kind = "BOOL" if first.dtype == bool else f"{_KINDS[first.dtype.kind]}{8 * first.itemsize}"
        ends = size, (size := size + math.prod(shape) * first.itemsize)
        header[name] = {"dtype": kind, "shape": shape, "data_offsets": ends}
    text = json.dumps(header).encode()
    text += b" " * (-(8 + len(text)) % 64)
    start = np.frombuffer(len(text).to_bytes(8, "little") + text, np.uint8)
    return [start, *(part for name in names for part in arrays[name])]


def chunks_of(pieces: Sequence[NDArray[Any]]) -> Iterator[memoryview]:
    """Their bytes. What is mapped is let go again, so that copying it takes no memory."""
    for piece in pieces:
        content = np.ascontiguousarray(piece).reshape(-1).view(np.uint8)
        for start in range(0, len(content), _CHUNK):
            yield (chunk := content[start : start + _CHUNK]).data
            if found := MappedFile.holding(chunk):
                file, offset = found
                lead = offset % mmap.PAGESIZE
                file.madvise(mmap.MADV_DONTNEED, offset - lead, lead + len(chunk))
