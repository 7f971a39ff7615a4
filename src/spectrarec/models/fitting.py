"""Checks made before any model trains."""

import hashlib
import warnings
from pathlib import Path
from typing import Any

from spectrarec.data.changes import compact
from spectrarec.data.events import EventLog
from spectrarec.data.splits import cut_from, shared_purchases
from spectrarec.errors import DataWarning, InputError
from spectrarec.evaluation.heldout import HeldOut

_INPUTS_PREFIX = "inputs-"


def training_data(log: EventLog, valid: EventLog | None) -> tuple[EventLog, HeldOut | None]:
    """The log to learn from, and the purchases to stop early on."""
    if valid is not None and (shared := shared_purchases(log, valid)).any():
        warnings.warn(
            f"{shared.sum():,} validation purchases are in the training events too. "
            "They would ruin early stopping, so they are left out of training, with any of the "
            "same users' events that follow them.",
            DataWarning,
            stacklevel=3,
        )
        log = cut_from(log, shared).visible if log.timed else log.select(~shared)
    log = compact(log)
    if not log.net.buyers.any():
        raise InputError(f"There are no {log.target!r} events to learn from.")
    if valid is None:
        return log, None
    held = HeldOut.of(log, valid)
    if not (held.users >= 0).any():
        raise InputError(
            f"The validation events hold no {log.target!r} by any user in the training events."
        )
    held = held.take(held.users >= 0).listable(log.net)
    if not len(held):
        raise InputError(
            f"Every {log.target!r} in the validation events is of an item that lists leave out for "
            "that user. To list such items, give --exclude-seen none."
        )
    return log, held


def checkpoint_folder(root: Path, inputs: tuple[Any, ...], resume: bool) -> Path:
    """Where this very training keeps its epochs. Those of other trainings are never resumed."""
    parts = [part.fingerprint if isinstance(part, EventLog) else part for part in inputs]
    folder = root / f"{_INPUTS_PREFIX}{hashlib.sha256(repr(parts).encode()).hexdigest()[:16]}"
    if resume and not folder.exists() and any(root.glob(f"{_INPUTS_PREFIX}*")):
        raise InputError(
            "The unfinished training had other events, options or seed, so it cannot be resumed. "
            "Give the same ones, or start again without --resume."
        )
    if not resume:
        for stale in folder.glob("*.safetensors"):
            stale.unlink()
    return folder
