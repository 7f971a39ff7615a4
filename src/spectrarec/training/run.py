"""The settings of one training that are not the model's options: seed, device and so on."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from spectrarec.errors import InputError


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
    device: str = "cpu"
    progress: bool = False
    checkpoints: Path | None = None
    on_epoch: Callable[[Epoch], None] | None = None
    stage: str = ""
    horizon: int | None = None  # in microseconds; None for a log without times

    def within(self, stage: str) -> Self:
        return replace(self, stage=f"{self.stage} {stage}".strip())

    def rng(self, purpose: object) -> np.random.Generator:
        """A stream that depends on the seed, the stage and the purpose, and on nothing earlier.

        That is why a resumed run needs no saved random state.
        """
        digest = hashlib.sha256(repr((self.seed, self.stage, purpose)).encode()).digest()
        return np.random.default_rng(int.from_bytes(digest))

    def seed_torch(self, purpose: object) -> None:
        import torch

        torch.manual_seed(int(self.rng(("torch", purpose)).integers(2**62)))


def choose_device(name: str, uses_torch: bool = True) -> str:
    """Either "cpu" or "cuda". Torch is imported only if it has a part in the answer."""
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"The device must be auto, cpu or cuda, not {name!r}.")
    if name == "cpu" or (name == "auto" and not uses_torch):
        return "cpu"
    import torch

    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("The device cuda was asked for, but PyTorch finds no CUDA GPU here.")
    return "cuda" if torch.cuda.is_available() else "cpu"


@contextmanager
def torch_scope(device: str, uses_torch: bool) -> Iterator[None]:
    """Turn gradients off, and restore the caller's random state afterwards."""
    if not uses_torch:
        yield
        return
    import torch

    gpus = [] if device == "cpu" else [torch.cuda.current_device()]
    with torch.random.fork_rng(gpus), torch.no_grad():
        yield
