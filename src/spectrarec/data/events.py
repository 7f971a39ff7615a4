"""The event log: what every split, model and metric starts from."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from spectrarec.arrays import Floats, Ints, Mask, distinct, offsets_of, run_starts, sort_order
from spectrarec.data.behaviors import BehaviorRules, clean_name
from spectrarec.data.histories import Histories
from spectrarec.data.ids import Vocabulary

if TYPE_CHECKING:
    from scipy.sparse import csr_array

USER, ITEM, BEHAVIOR, TIME = "user_id", "item_id", "behavior", "timestamp"
# A time beyond this many times the bulk's span, from either end of the bulk, is a clock fault.
_ABSURD_SPANS = 3


@dataclass(frozen=True, eq=False, repr=False)
class EventLog:
    """Immutable events of users on items. Get one from `read_events` or `simulate_shop`."""

    users: Vocabulary
    items: Vocabulary
    behaviors: tuple[str, ...]  # commonest first, and the target last
    history: Histories  # a row per user
    timed: bool
    rules: BehaviorRules = field(default_factory=BehaviorRules)
    simulated: bool = False

    def __len__(self) -> int:
        return len(self.history.item)

    def __repr__(self) -> str:
        return (
            f"{len(self):,} {'simulated ' if self.simulated else ''}events of "
            f"{len(self.users):,} users on {len(self.items):,} items "
            f"({', '.join(self.behaviors)}; the target is {self.target})"
        )

    @property
    def target(self) -> str:
        return self.behaviors[-1]

    @property
    def target_index(self) -> int:
        return len(self.behaviors) - 1

    @property
    def dislike(self) -> str | None:
        return self.known_name("dislike")

    @property
    def settled(self) -> tuple[str, ...]:
        """The behaviours after which an item is not listed again, unless that is asked for."""
        return tuple(name for name in self.behaviors if name in (self.target, self.dislike))

    def known_name(self, name: object) -> str | None:
        """What this log calls a behaviour that is named as here or as in its file."""
        cleaned = clean_name(name)
        return cleaned if cleaned in self.behaviors else self.rules.apply(cleaned)

    @cached_property
    def is_target(self) -> Mask:
        marks: Mask = self.history.behavior == self.target_index
        return marks

    @cached_property
    def time_span(self) -> tuple[int, int]:
        """The oldest and the newest time, passing over a few absurd ones."""
        return plausible_span(self.history.time)

    @property
    def newest(self) -> int:
        return self.time_span[1]

    def pair_keys(self, keep: Mask | slice = slice(None)) -> Ints:
        """One number per event that stands for its user and item."""
        return self.history.row[keep] * np.int64(len(self.items)) + self.history.item[keep]

    @cached_property
    def first_purchases(self) -> Ints:
        """The events, in order, at which a user buys an item for the first time."""
        purchases, keys = np.flatnonzero(self.is_target), self.pair_keys(self.is_target)
        order = sort_order(keys)
        return np.sort(purchases[order[run_starts(keys[order])]])

    @cached_property
    def buyers(self) -> Ints:
        """How many users bought each item."""
        return np.bincount(self.history.item[self.first_purchases], minlength=len(self.items))

    @cached_property
    def popularity(self) -> Floats:
        """Each item's share of the purchases. Other events only break ties."""
        events = np.bincount(self.history.item, minlength=len(self.items))
        weight = self.buyers + events / (events.max(initial=0) + 1)
        share: Floats = (weight / (self.buyers.sum() + 1)).astype(np.float32)
        return share

    @cached_property
    def best_sellers(self) -> Ints:
        return np.argsort(-self.popularity, kind="stable")

    def matrix(self, *behaviors: int) -> "csr_array":
        """Users by items: 1 where the pair has any of the behaviours, or any at all."""
        from scipy.sparse import csr_array

        keep = np.isin(self.history.behavior, behaviors) if behaviors else slice(None)
        user, item = np.divmod(distinct(self.pair_keys(keep)), len(self.items))
        offsets = offsets_of(np.bincount(user, minlength=len(self.users)))
        return csr_array(
            (np.ones(len(item), np.float32), item.astype(np.int32), offsets.astype(np.int32)),
            shape=(len(self.users), len(self.items)),
        )

    def select(self, keep: Mask) -> Self:
        """Some of the events. Users and items keep their positions."""
        return replace(self, history=self.history.select(keep))

    def compact(self) -> Self:
        """The same events, without the users and items that have none."""
        active = self.history.lengths > 0
        touched = np.bincount(self.history.item, minlength=len(self.items)) > 0
        if active.all() and touched.all():
            return self
        position = np.cumsum(touched, dtype=np.int32) - 1
        history = replace(
            self.history,
            offsets=offsets_of(self.history.lengths[active]),
            item=position[self.history.item],
        )
        users = Vocabulary(self.users.take(np.flatnonzero(active)))
        items = Vocabulary(self.items.take(np.flatnonzero(touched)))
        return replace(self, users=users, items=items, history=history)

    def to_frame(self) -> pl.DataFrame:
        """The events as a table that `read_events` reads back."""
        columns = {
            USER: self.users.take(self.history.row),
            ITEM: self.items.take(self.history.item),
            BEHAVIOR: pl.Series(self.behaviors).gather(self.history.behavior),
        }
        if self.timed:
            columns[TIME] = pl.Series(self.history.time).cast(pl.Datetime("us", "UTC"))
        return pl.DataFrame(columns)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for equal events, however their file was saved."""
        digest = hashlib.sha256(repr((self.behaviors, self.users.text, self.items.text)).encode())
        history = self.history
        for column in (history.offsets, history.item, history.behavior, history.time):
            digest.update(column.astype(np.int64).data)
        return digest.hexdigest()[:16]


def plausible_span(times: Ints) -> tuple[int, int]:
    """The range of the times that lie near the bulk of them."""
    if not len(times):
        return 0, 0
    sample = times[:: len(times) // 100_000 + 1]
    low, high = np.quantile(sample, [0.01, 0.99], method="nearest").tolist()
    slack = _ABSURD_SPANS * (high - low) or np.inf
    plausible = times[(times >= low - slack) & (times <= high + slack)]
    return int(plausible.min()), int(plausible.max())
