"""The state of one stage of training after its last finished epoch."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor

from spectrarec.errors import ModelFolderError
from spectrarec.storage.atomic import write_bytes
from spectrarec.training.run import Epoch, Run


def save_checkpoint(run: Run, tensors: Mapping[str, Tensor], curve: list[Epoch]) -> None:
    if path := _path(run):
        metadata = {"curve": json.dumps([asdict(epoch) for epoch in curve])}
        write_bytes(path, safetensors.torch.save(dict(tensors), metadata))


def restore_checkpoint(run: Run, tensors: Mapping[str, Tensor]) -> list[Epoch]:
    """Copy the saved state, if there is any, into `tensors`. Returns the epochs behind it."""
    path = _path(run)
    if path is None or not path.exists():
        return []
    try:
        with safetensors.safe_open(path, "pt") as file:
            for name, tensor in tensors.items():
                tensor.copy_(file.get_tensor(name))
            return [Epoch(**epoch) for epoch in json.loads(file.metadata()["curve"])]
    except safetensors.SafetensorError as error:
        raise ModelFolderError(
            f"The checkpoint {path} is damaged ({error}). Train again without resuming."
        ) from None


def _path(run: Run) -> Path | None:
    return run.checkpoints and run.checkpoints / f"{run.stage.replace(' ', '.')}.safetensors"
