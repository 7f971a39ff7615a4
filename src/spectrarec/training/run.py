"""How one training is carried out, as apart from what the model is."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch

from spectrarec.errors import InputError
from spectrarec.training.team import Team


@dataclass(frozen=True)
class Epoch:
    """One point of a learning curve. `seconds` leaves validation out."""

    stage: str
    number: int
    loss: float
    seconds: float
    validation: float | None


@dataclass(frozen=True)
class Run:
    """A model that trains in stages gives each a `Run` of its own, with `within`."""

    seed: int = 0
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    progress: bool = False
    checkpoints: Path | None = None
    on_epoch: Callable[[Epoch], None] | None = None
    stage: str = ""
    team: Team = field(default_factory=Team)

    def within(self, stage: str) -> Self:
        return replace(self, stage=f"{self.stage} {stage}".strip())

    def rng(self, purpose: object) -> np.random.Generator:
        """A stream that depends on the seed, the stage and the purpose, and on nothing earlier.

        That is why a resumed run needs no saved random state.
        """
        digest = hashlib.sha256(repr((self.seed, self.stage, purpose)).encode()).digest()
        return np.random.default_rng(int.from_bytes(digest))

    def seed_torch(self, purpose: object) -> None:
        torch.manual_seed(int(self.rng(("torch", purpose)).integers(2**62)))


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name not in ("cpu", "cuda"):
        raise InputError(f"The device must be auto, cpu or cuda, not {name!r}.")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("The device cuda was asked for, but PyTorch finds no CUDA GPU here.")
    return torch.device(name)
