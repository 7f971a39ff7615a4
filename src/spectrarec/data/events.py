"""The event log: what every split, model and metric starts from."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from spectrarec.arrays import Floats, Ints, Mask, distinct, offsets_of
from spectrarec.data.behaviors import BehaviorRules, clean_name, kind_of, require_behaviors
from spectrarec.data.histories import Events, Histories
from spectrarec.data.ids import Vocabulary
from spectrarec.data.lines import NO_LINES, OrderLines, merged_lines, returned_purchases
from spectrarec.errors import InputError
from spectrarec.jit import compiled

if TYPE_CHECKING:
    from scipy.sparse import csr_array

USER, ITEM, BEHAVIOR, TIME = "user_id", "item_id", "behavior", "timestamp"
# A time is a clock fault if it lies this many times the 1%-to-99% range outside that range.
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
    lines: OrderLines | None = None  # if the input had order ids, quantities or prices
    columns: Mapping[str, str] = field(default_factory=dict)  # the input's, by role
    mode: int = 0o666  # the permissions that its files had in common
    is_net: bool = False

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

    @cached_property
    def excluded_by_default(self) -> Mask:
        """[behaviours]: those after which an item is not listed again, unless that is asked for."""
        return self.refunds | [name in (self.target, self.dislike) for name in self.behaviors]

    @cached_property
    def refunds(self) -> Mask:
        """[behaviours]: those that are the return of a purchase."""
        return np.array(
            [kind_of(name) == "refund" and name != self.target for name in self.behaviors]
        )

    @cached_property
    def net(self) -> Self:
        """The log without the purchases that its returns undo: what a model learns from.

        The log itself keeps them, so a cut before a return still has the purchase.
        """
        if self.is_net or not self.refunds.any() or kind_of(self.target) not in ("buy", None):
            return self
        order, quantity = (
            (self.lines or NO_LINES).get(n, len(self)) for n in ("order", "quantity")
        )
        undone = returned_purchases(self.history.arrays, self.refunds, order, quantity)
        return replace(self.select(~undone), is_net=True)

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
        """The oldest and the newest time, without outliers."""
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
        return np.flatnonzero(_firsts(self.history.arrays, self.target_index, len(self.items)))

    @cached_property
    def buyers(self) -> Ints:
        """How many users bought each item."""
        return np.bincount(self.history.item[self.first_purchases], minlength=len(self.items))

    @cached_property
    def item_events(self) -> Ints:
        """How many events each item has."""
        counts = np.zeros(len(self.items), np.int64)
        np.add.at(counts, self.history.item, 1)  # bincount would copy the events to 64 bits
        return counts

    @cached_property
    def popularity(self) -> Floats:
        """Each item's share of the purchases. Other events only break ties."""
        weight = self.buyers + self.item_events / (self.item_events.max(initial=0) + 1)
        share: Floats = (weight / (self.buyers.sum() + 1)).astype(np.float32)
        return share

    @cached_property
    def best_sellers(self) -> Ints:
        """The items, the most popular first."""
        return np.argsort(-self.popularity, kind="stable").astype(np.int32)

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
        return replace(
            self, history=self.history.select(keep), lines=self.lines and self.lines.select(keep)
        )

    def extend(self, later: "EventLog") -> Self:
        """This log with the events of another, each counted once.

        New users and items are appended. Every known one, and every behaviour, keeps its
        position, so a model's arrays stay valid.
        """
        if later.timed != self.timed:
            raise InputError("Events with times and events without cannot be in one log.")
        require_behaviors(later.behaviors, self.behaviors, "The added log")
        users, items = self.users.extend(later.users), self.items.extend(later.items)
        new = later.history
        events = (
            users.find(later.users.text)[new.row],
            items.find(later.items.text)[new.item],
            np.array([*map(self.behaviors.index, later.behaviors)])[new.behavior],
            new.time,
        )
        own = Histories.stack([self.history, Histories.empty(len(users) - len(self.users))])
        history, lines = own.merge(Histories.collect(len(users), *events)), None
        if self.lines or later.lines:
            old = history.find(own.row, own.item, own.behavior, own.time)
            parts = [
                (self.lines or NO_LINES, old),
                (later.lines or NO_LINES, history.find(*events)),
            ]
            lines = merged_lines(len(history.item), parts)
        return replace(
            self,
            users=users,
            items=items,
            history=history,
            lines=lines,
            mode=self.mode & later.mode,
        )

    def compact(self) -> Self:
        """The same events, without the users and items that have none."""
        active = self.history.lengths > 0
        touched = self.item_events > 0
        lines = self.lines and self.lines.compact()
        if active.all() and touched.all():
            return replace(self, lines=lines) if lines else self
        position = np.cumsum(touched, dtype=np.int32) - 1
        history = replace(
            self.history,
            offsets=offsets_of(self.history.lengths[active]),
            item=position[self.history.item],
        )
        users = self.users.select(np.flatnonzero(active))
        items = self.items.select(np.flatnonzero(touched))
        return replace(self, users=users, items=items, history=history, lines=lines)

    def to_frame(self) -> pl.DataFrame:
        """The events as a table that `read_events` reads back."""
        columns = {
            USER: self.users.take(self.history.row),
            ITEM: self.items.take(self.history.item),
            BEHAVIOR: pl.Series(self.behaviors).gather(self.history.behavior),
        }
        if self.timed:
            columns[TIME] = pl.Series(self.history.time).cast(pl.Datetime("us", "UTC"))
        return pl.DataFrame(columns | (self.lines or NO_LINES).to_columns())

    @cached_property
    def fingerprint(self) -> str:
        """Equal for equal events, however their file was saved."""
        digest = hashlib.sha256(repr((self.behaviors, self.users.text, self.items.text)).encode())
        history = self.history
        for column in (history.offsets, history.item, history.behavior, history.time):
            digest.update(column.astype(np.int64).data)
        if self.refunds.any():
            digest.update(self.net.history.offsets.data)
        return digest.hexdigest()[:16]


@compiled
def _firsts(events: Events, behavior: int, items: int) -> Mask:
    """Marks each user's first event of one behaviour on each item."""
    first = np.zeros(len(events.item), np.bool_)
    last_user = np.zeros(items, np.int32)  # numbered from 1
    for user in range(1, len(events.offsets)):
        for e in range(events.offsets[user - 1], events.offsets[user]):
            if events.behavior[e] == behavior:
                first[e] = last_user[events.item[e]] != user
                last_user[events.item[e]] = user
    return first


def plausible_span(times: Ints) -> tuple[int, int]:
    """The oldest and the newest of the times, without outliers."""
    if not len(times):
        return 0, 0
    sample = times[:: len(times) // 100_000 + 1]
    low, high = np.quantile(sample, [0.01, 0.99], method="nearest").tolist()
    slack = _ABSURD_SPANS * (high - low) or np.inf
    plausible = (times >= low - slack) & (times <= high + slack)
    return int(times.min(where=plausible, initial=low)), int(
        times.max(where=plausible, initial=high)
    )
