"""A model as it is saved: a manifest, the event log, and arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from numpy.typing import NDArray

from spectrarec.data.events import EventLog
from spectrarec.storage.folder import read_folder, read_parts, shared_mode, stage
from spectrarec.storage.logs import pack_log, unpack_log
from spectrarec.storage.mapped import arrays_in, safetensors_of

_WEIGHTS = "weights.safetensors"


@dataclass(frozen=True, eq=False)
class SavedModel:
    manifest: Mapping[str, Any]
    log: EventLog
    state: Mapping[str, NDArray[Any]]

    @classmethod
    def read(
        cls, folder: Path, previous: Mapping[str, Any] | None = None, mapped: bool = True
    ) -> Self:
        """The folder's model, or the one that a manifest of its `previous` model describes."""
        manifest, parts = (
            (previous, read_parts(folder, previous))
            if previous
            else read_folder(folder, mapped=mapped)
        )
        state = arrays_in(parts.pop(_WEIGHTS))
        return cls(manifest, unpack_log(manifest, parts, shared_mode(folder)), state)

    def stage(self, folder: Path) -> dict[str, Any]:
        """Write its files, and return the manifest that would make them the folder's model."""
        description, parts = pack_log(self.log)
        parts[_WEIGHTS] = safetensors_of({name: [array] for name, array in self.state.items()})
        return stage(folder, {**self.manifest, "log": description}, parts, self.log.mode)


def read_log(folder: Path, mapped: bool = True) -> tuple[Mapping[str, Any], EventLog]:
    """The manifest and the events, without the time that the weights take."""
    manifest, parts = read_folder(folder, without=(_WEIGHTS,), mapped=mapped)
    return manifest, unpack_log(manifest, parts, shared_mode(folder))
