"""One copy of a loaded model for all workers of a service.

The first worker to want a model loads it, and writes it to a private folder. All then map that,
and not the model's own files, which a careless copy over the folder would cut short under them.
"""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from spectrarec.storage.atomic import write_bytes
from spectrarec.storage.sharing import packed, unpacked

_LOCK = ".lock"
_SECONDS_KEPT = 60  # the copies hold events, and must not outlive a service that is killed


def shared[Loaded](folder: Path, version: object, load: Callable[[], Loaded]) -> Loaded:
    with FileLock(folder / _LOCK):
        own = folder / hashlib.sha256(repr(version).encode()).hexdigest()[:16]
        if not own.exists():
            _remove_copies(folder)
            write_bytes(own, packed(load(), folder))
        loaded: Loaded = unpacked(own.read_bytes())
    return loaded


def sweep(folder: Path) -> None:
    """A removed file stays in memory for as long as a worker has it mapped."""
    with suppress(TimeoutError), FileLock(folder / _LOCK, timeout=0):
        if all(time.time() - path.stat().st_mtime > _SECONDS_KEPT for path in _copies(folder)):
            _remove_copies(folder)


def _copies(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.name != _LOCK]


def _remove_copies(folder: Path) -> None:
    for path in _copies(folder):
        path.unlink()
