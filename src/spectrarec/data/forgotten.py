"""The users who asked to be forgotten, known only by salted hashes of their ids."""

import hashlib
import secrets
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from spectrarec.arrays import Ints, Mask, ranges
from spectrarec.data.events import EventLog
from spectrarec.data.histories import EARLIEST


@dataclass(frozen=True)
class Forgotten:
    # By salt, and then by hash: the time up to which that person's events must stay out.
    hashes: Mapping[str, Mapping[str, int]] = field(default_factory=dict)

    def adding(self, log: EventLog, ids: list[str]) -> Self:
        """With these ids, and all others that the log knows the same people by."""
        found = log.users.find(ids)
        rows = found[found >= 0]
        logins = {*map(str, log.users.take(rows))}
        aliases = (alias for alias, login in log.users.aliases.items() if login in logins)
        # All that they did before they asked, also what the model has not been given yet.
        until = int(log.history.last_times(rows, EARLIEST).max(initial=time.time_ns() // 1000))
        salt = next(iter(self.hashes), None) or secrets.token_hex(16)
        new = dict.fromkeys(sorted(_hashed(salt, {*ids, *logins, *aliases})), until)
        return self | type(self)({salt: new})

    def __or__(self, other: Self) -> Self:
        hashes = {salt: {**own} for salt, own in self.hashes.items()}
        for salt, theirs in other.hashes.items():
            own = hashes.setdefault(salt, {})
            own |= {key: max(until, own.get(key, until)) for key, until in theirs.items()}
        return type(self)(hashes)

    def events_in(self, log: EventLog) -> Mask:
        """[events]: those that must stay out."""
        if not self.hashes:
            return np.zeros(len(log), bool)
        until, aliases = self._until(log.users.text), log.users.aliases
        logins = log.users.find(aliases.values())
        np.maximum.at(until, logins[logins >= 0], self._until([*aliases])[logins >= 0])
        history, rows, marks = (
            log.history,
            np.flatnonzero(until > EARLIEST),
            np.zeros(len(log), bool),
        )
        events = ranges(history.offsets[rows], history.lengths[rows])
        marks[events] = history.time[events] <= np.repeat(until[rows], history.lengths[rows])
        return marks

    def _until(self, ids: list[str]) -> Ints:
        times = [[own.get(k, EARLIEST) for k in _hashed(s, ids)] for s, own in self.hashes.items()]
        latest: Ints = np.array(times, np.int64).max(0)
        return latest


def _hashed(salt: str, ids: Iterable[str]) -> Iterable[str]:
    """`7.0` and `7` are one id."""
    return (hashlib.sha256(f"{salt}{i.removesuffix('.0')}".encode()).hexdigest()[:32] for i in ids)
