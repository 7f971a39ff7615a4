"""The event log: what every split, model and metric starts from."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from spectrarec.arrays import Floats, Ints, Mask, ranges
from spectrarec.data import counts
from spectrarec.data.behaviors import BehaviorRules, clean_name, kind_of, require_behaviors
from spectrarec.data.catalogue import Catalogue
from spectrarec.data.feedback import Feedback, feedback_of, rejections
from spectrarec.data.histories import HOUR, LATEST, Histories
from spectrarec.data.ids import Vocabulary
from spectrarec.data.lines import NO_LINES, OrderLines, merged_lines, returned_purchases
from spectrarec.data.repeats import Repeats, repeats_in
from spectrarec.data.shards import Population, Workers, by_shard, net_events
from spectrarec.errors import InputError
from spectrarec.jit import item_marks

USER, ITEM, BEHAVIOR, TIME = "user_id", "item_id", "behavior", "timestamp"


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
    reading: Mapping[str, str] = field(default_factory=dict)  # how to read more such input
    mode: int = 0o666  # the permissions that its files had in common
    dated: bool = True  # false if its times only give the order of the rows
    exclude_seen: tuple[str, ...] | None = None  # what lists leave out; see `excluding`
    catalogue: Catalogue | None = None  # with a row for each of `items`
    gross: EventLog | None = None  # the log whose `net` this is, if they differ
    shop: Population | None = None  # if this is a sample of users: what its statistics are of
    workers: Workers | None = None  # who counts its shards, if not this process

    def __len__(self) -> int:
        return len(self.history.item)

    def __repr__(self) -> str:
        return (
            f"{len(self):,} {'simulated ' if self.simulated else ''}events of "
            f"{len(self.users):,} users on {np.count_nonzero(self.item_events):,} items "
            f"({', '.join(self.behaviors)}; the target is {self.target})"
        )

    @property
    def target(self) -> str:
        return self.behaviors[-1]

    @property
    def target_index(self) -> int:
        return len(self.behaviors) - 1

    @cached_property
    def feedback(self) -> Feedback:
        return feedback_of(self.behaviors)

    @cached_property
    def visit_pause(self) -> int:
        """A user's purchases that are further apart than this belong to different visits."""
        return min(HOUR, (self.newest - self.time_span[0]) // 100) if self.dated else 0

    @cached_property
    def repeats(self) -> Repeats:
        """Rating an item again is no reason to be shown it, and an exchange is no repeat."""
        if not self.timed or kind_of(self.target) == "like":
            return Repeats(0, 0)
        return repeats_in(self, self.visit_pause)

    @cached_property
    def excluded_by_default(self) -> Mask:
        """[feedback.names]: those after which an item is not listed, unless that is asked for."""
        if self.exclude_seen is not None:
            return np.isin(self.feedback.names, self.exclude_seen)
        excluded = self.feedback.of_kind("dislike", "refund")
        excluded[self.target_index] = not self.repeats.common
        return excluded

    @property
    def lists_repeats(self) -> bool:
        return not self.excluded_by_default[self.target_index]

    def excluded(self, exclude_seen: Iterable[str] | None) -> Mask:
        """[feedback.names], from a user's names of behaviours, or "all" or "none"."""
        if exclude_seen is None:
            return self.excluded_by_default
        given = [exclude_seen] if isinstance(exclude_seen, str) else exclude_seen
        names, known = [self.known_name(name) or clean_name(name) for name in given], self.feedback
        if names in (["all"], ["none"]):
            return (known.interest | known.negative) & (names == ["all"])
        if not {*names} <= {*self.behaviors, "dislike", "refund"}:
            require_behaviors(names, self.behaviors, "exclude_seen")
        named: Mask = np.isin(known.names, names)
        return named | known.of_kind(*{*names} - {*self.behaviors})

    def excluding(self, exclude_seen: Iterable[str] | None = None) -> Self:
        """The same log, with what lists leave out decided: as given, or as the log suggests.

        Its parts, and the models that learn from them, then all follow the one choice.
        """
        marks = zip(self.feedback.names, self.excluded(exclude_seen), strict=True)
        names = tuple(name for name, excluded in marks if excluded)
        return self if names == self.exclude_seen else replace(self, exclude_seen=names)

    def rejections(self, history: Histories) -> tuple[Mask, Mask]:
        """Each [events]: the negatives that stand, and the events on an item that has one."""
        known, marks = self.feedback, item_marks(len(self.items))
        kinds = known.interest, known.negative, known.removal
        return rejections(history.arrays, *kinds, self.target_index, marks)

    @cached_property
    def returned(self) -> Mask:
        """[events]: the purchases that were returned in full."""
        refunds = self.feedback.of_kind("refund")[: len(self.behaviors)]
        if not refunds.any() or kind_of(self.target) not in ("buy", None):
            return np.zeros(len(self), bool)
        order, quantity = (
            (self.lines or NO_LINES).get(n, len(self)) for n in ("order", "quantity")
        )
        return returned_purchases(self.history.arrays, refunds, order, quantity)

    @property
    def net(self) -> EventLog:
        """What a model learns from: the events of interest that nothing has undone.

        That leaves out impressions, negative feedback, returned purchases, and the views and carts
        of a rejected item. The log itself keeps them, so a cut before a return has the purchase.
        """
        return self._net if self.gross is None and self.has_feedback else self

    @property
    def has_feedback(self) -> bool:
        """Whether any of its behaviours shows no interest."""
        return not self.feedback.interest[: len(self.behaviors)].all()

    def of_interest(self) -> Mask:
        """[events]: those of `net`."""
        _, rejected = self.rejections(self.history)
        keep = self.feedback.interest[self.history.behavior] & (self.is_target | ~rejected)
        marks: Mask = keep & ~self.returned
        return marks

    @cached_property
    def _net(self) -> EventLog:
        if self.workers:
            parts = [*by_shard(self, net_events, on_disk=True)]
            history, lines = self.workers.joined(parts, (self.lines or NO_LINES).orders)
            return replace(self, history=history, lines=lines, gross=self)
        keep, shop = self.of_interest(), self.shop
        shop = shop and Population(replace(shop.view, net=True), shop.positions[keep])
        return replace(self.select(keep), gross=self, shop=shop)

    def remember_net(self, history: Histories, lines: OrderLines | None) -> None:
        """Where its events have been chosen already."""
        vars(self)["_net"] = replace(self, history=history, lines=lines, gross=self)

    @property
    def whole(self) -> EventLog:
        """The reverse of `net`."""
        return self if self.gross is None else self.gross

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
        return counts.time_span(self)

    @property
    def newest(self) -> int:
        return self.time_span[1]

    def pair_keys(self, keep: Mask | slice = slice(None)) -> Ints:
        """One number per event that stands for its user and item."""
        return self.history.row[keep] * np.int64(len(self.items)) + self.history.item[keep]

    @cached_property
    def first_purchases(self) -> Ints:
        """The events, in order, at which a user buys an item for the first time."""
        events, items = self.history.arrays, len(self.items)
        return np.flatnonzero(counts.one_per_pair(events, self.target_index, items, False))

    @cached_property
    def item_counts(self) -> counts.ItemCounts:
        return counts.item_counts(self)

    @property
    def buyers(self) -> Ints:
        """How many users bought each item."""
        return self.item_counts.buyers

    @property
    def item_events(self) -> Ints:
        """How many events each item has."""
        return self.item_counts.events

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

    @cached_property
    def recent_popularity(self) -> Floats:
        """As `popularity`, but a buyer counts for less the longer ago they last bought the item."""
        if not self.timed or not self.buyers.any():
            return self.popularity
        buyers = counts.recent_buyers(self)
        share: Floats = ((buyers + self.popularity) / (buyers.sum() + 2)).astype(np.float32)
        return share

    @cached_property
    def recent_best_sellers(self) -> Ints:
        """The items, by what sells now."""
        return np.argsort(-self.recent_popularity, kind="stable").astype(np.int32)

    def select(self, keep: Mask) -> Self:
        """Some of the events. Users and items keep their positions."""
        lines = self.lines and self.lines.select(keep)
        return replace(self, history=self.history.select(keep), lines=lines, gross=None, shop=None)

    def seen(self, keep: Mask, before: int = LATEST) -> Self:
        """`select`, for a model to learn from. A sample's shop ends `before` a moment too."""
        shop = self.shop and self.shop.hiding(~keep, self.history.time, before)
        return replace(self.select(keep), shop=shop)

    def of_users(self, users: slice) -> Self:
        """A run of users, without copying their events."""
        events = slice(*self.history.offsets[[users.start, users.stop]])
        return self._of(Vocabulary(self.users.ids[users]), self.history.rows(users), events)

    def take_users(self, users: Ints) -> Self:
        history = self.history
        events = ranges(history.offsets[users], history.lengths[users])
        return self._of(Vocabulary(self.users.take(users)), history.take(users), events)

    def _of(self, users: Vocabulary, history: Histories, events: Ints | slice) -> Self:
        lines = self.lines and self.lines.select(events)
        return replace(
            self, users=users, history=history, lines=lines, gross=None, shop=None, workers=None
        )

    def extend(self, later: EventLog) -> Self:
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
        history, lines = own.merge(Histories.collect(len(users), *events), True), None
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
            catalogue=self.catalogue and self.catalogue.aligned(items),
        )

    @property
    def item_names(self) -> list[str]:
        """What a sentence calls each item."""
        return self.items.text if self.catalogue is None else self.catalogue.titles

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
        ids = (side.ids.cast(pl.String).str.join("\n")[0] for side in (self.users, self.items))
        digest = hashlib.sha256("\t".join([*self.behaviors, *ids]).encode())
        digest.update(b"".join(by_shard(self, _digest_of_events)))
        if self.catalogue is not None:
            digest.update(self.catalogue.fingerprint.encode())
        return digest.hexdigest()[:16]


def _digest_of_events(shard: EventLog) -> bytes:
    digest = hashlib.sha256()
    lines = (shard.lines or NO_LINES).arrays
    amounts = (lines[name] for name in ("quantity", "price") if name in lines)
    for column in (*shard.history.arrays, *amounts, *[shard.returned] * int(shard.returned.any())):
        digest.update(column.data)
    return digest.digest()
