"""A model as it is saved: a manifest, the event log, and arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from spectrarec.data.events import EventLog
from spectrarec.storage.folder import read_folder, shared_mode, write_folder
from spectrarec.storage.logs import pack_log, unpack_log

_WEIGHTS = "weights.safetensors"


@dataclass(frozen=True, eq=False)
class SavedModel:
    manifest: Mapping[str, Any]
    log: EventLog
    state: Mapping[str, NDArray[Any]]

    @classmethod
    def read(cls, folder: Path) -> Self:
        manifest, parts = read_folder(folder)
        state = safetensors.numpy.load(parts.pop(_WEIGHTS))
        return cls(manifest, unpack_log(manifest, parts, shared_mode(folder)), state)

    def write(self, folder: Path) -> None:
        description, parts = pack_log(self.log)
        arrays = {name: np.require(array, requirements="C") for name, array in self.state.items()}
        parts[_WEIGHTS] = safetensors.numpy.save(arrays)
        write_folder(folder, {**self.manifest, "log": description}, parts, self.log.mode)
