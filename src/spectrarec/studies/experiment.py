"""One split of one log, and the variants that are tried on it."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from spectrarec.data.events import EventLog
from spectrarec.data.histories import Histories
from spectrarec.data.splits import leave_last_out, random_holdout, split_by_time
from spectrarec.errors import InputError
from spectrarec.training.sampling import UnseenSampler

SplitKind: TypeAlias = Literal["auto", "time", "last", "random"]


@dataclass(frozen=True)
class Experiment:
    train: EventLog
    valid: EventLog | None  # without it, each model holds out its own
    test: EventLog
    description: str

    @classmethod
    def of(
        cls,
        events: EventLog,
        split: SplitKind = "auto",
        valid: EventLog | None = None,
        test: EventLog | None = None,
    ) -> Self:
        if test is not None:
            return cls(events, valid, test, "The test purchases were given in a file of their own.")
        if valid is not None:
            raise InputError("A validation file needs a test file too. Give both, or neither.")
        if split == "time":
            parts, text = split_by_time(events), "The last tenth of the new purchases was held out."
        elif split == "last" or (split == "auto" and events.timed):
            parts = leave_last_out(events)
            text = "Each user's last new purchase was held out, with all that followed it."
        else:
            parts, text = random_holdout(events), "One random purchase of each user was held out."
        return cls(parts.before_test, None, parts.test, text)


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
    log = log.net
    rng, history = np.random.default_rng(seed), log.history
    copied = rng.integers(len(log), size=round(share * len(log)))
    row = history.row[copied]
    item = UnseenSampler(log.matrix()).draw(row, rng).astype(history.item.dtype)
    noise = Histories.collect(
        len(history), row, item, history.behavior[copied], history.time[copied]
    )
    return replace(log, history=history.merge(noise), lines=None)
