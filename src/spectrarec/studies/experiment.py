"""One split of one log, and the variants that are tried on it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from spectrarec.data.events import EventLog
from spectrarec.data.histories import Histories
from spectrarec.data.matrices import interactions
from spectrarec.data.splits import Split, leave_last_out, random_holdout, split_by_time
from spectrarec.errors import InputError
from spectrarec.evaluation.heldout import HeldOut
from spectrarec.evaluation.protocols import (
    COMING_DAYS,
    HELD_OUT,
    LIVE,
    exclusion_text,
    protocol_text,
)
from spectrarec.pipeline.request import LAST_EVENT
from spectrarec.training.sampling import UnseenSampler

type SplitKind = Literal["auto", "time", "last", "random"]
_SPLITS: dict[str, tuple[Callable[[EventLog], Split], str, str]] = {
    "time": (split_by_time, COMING_DAYS, "The log was cut by time, with a tenth of the purchases"),
    "last": (leave_last_out, LIVE, "Each user's events were cut, with their last purchase"),
    "random": (
        random_holdout,
        HELD_OUT,
        "The log was split, with one random purchase of each user",
    ),
}


@dataclass(frozen=True)
class Experiment:
    train: EventLog
    valid: EventLog | None  # without it, each model holds out its own
    test: EventLog
    protocol: str
    origin: str  # of the test purchases, in words

    @classmethod
    def of(
        cls,
        events: EventLog,
        split: SplitKind = "auto",
        valid: EventLog | None = None,
        test: EventLog | None = None,
        *,
        tuning: bool = False,
    ) -> Self:
        """For `tuning`, it scores the split's validation part, and leaves the test part unseen."""
        if test is not None:
            protocol = HeldOut.of(events, test).protocol(events)
            return cls(events, valid, test, protocol, "The purchases came in a file of their own.")
        if valid is not None:
            raise InputError("A validation file needs a test file too. Give both, or neither.")
        if split not in ("auto", *_SPLITS):
            raise InputError(f"The split must be auto, time, last or random, not {split!r}.")
        usual = "time" if events.timed else "random"
        cut, protocol, origin = _SPLITS[usual if split == "auto" else split]
        parts = cut(events)
        train, held = (parts.train, parts.valid) if tuning else (parts.before_test, parts.test)
        return cls(train, None, held, protocol, f"{origin} held out.")

    @property
    def at(self) -> str | None:
        return LAST_EVENT if self.protocol == LIVE else None

    @property
    def description(self) -> str:
        exclusion = exclusion_text(self.train, self.train.excluded_by_default)
        return f"{self.origin} {protocol_text(self.protocol)} {exclusion}"


@dataclass(frozen=True)
class Variant:
    """A model, its options, and a change to the training events. `x` places it on a curve."""

    label: str
    model: str
    options: dict[str, Any] = field(default_factory=dict)
    without: str | None = None  # a behaviour to leave out
    noise: float = 0.0  # random edges to add, as a share of the events
    series: str = ""
    x: float | None = None
    against: str | None = None  # in a study, the label that it is tested against, if not the first

    def events(self, log: EventLog, seed: int) -> EventLog:
        if self.without is not None:
            log = without_behavior(log, self.without)
        return with_noise(log, self.noise, seed) if self.noise else log


def without_behavior(log: EventLog, name: str) -> EventLog:
    index = log.behaviors.index(name)
    log = log.select(log.history.behavior != index)
    history = replace(log.history, behavior=log.history.behavior - (log.history.behavior > index))
    return replace(log, behaviors=tuple(b for b in log.behaviors if b != name), history=history)


def with_noise(log: EventLog, share: float, seed: int) -> EventLog:
    """Copy random events onto items that their user never touched.

    Each behaviour so grows by the same share, and each user's times stay their own.
    """
    log = replace(log.net, gross=None)
    rng, history = np.random.default_rng(seed), log.history
    copied = rng.integers(len(log), size=round(share * len(log)))
    row = history.row[copied]
    item = UnseenSampler(interactions(log)).draw(row, rng).astype(history.item.dtype)
    noise = Histories.collect(
        len(history), row, item, history.behavior[copied], history.time[copied]
    )
    return replace(log, history=history.merge(noise), lines=None)
