"""The catalogue: what a shop knows about each item, beside its events."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from spectrarec.arrays import Ints, Mask
from spectrarec.data.cells import plain_name
from spectrarec.data.column import Column
from spectrarec.data.ids import Vocabulary
from spectrarec.errors import InputError
from spectrarec.text import quoted

# Shops' exports give these several values to a cell, with commas between them.
_LISTS = ("tags", "categories", "brands", "genres", "collections", "keywords", "labels")


@dataclass(frozen=True, eq=False, repr=False)
class Catalogue:
    """A product table with a row per item. Get one from `read_items`."""

    ids: Vocabulary
    table: pl.DataFrame  # the shop's own columns
    roles: Mapping[str, str]  # the column that holds the id, the title, the price and so on
    in_stock: Mask
    described: Mask  # false for an item that only the log has; its cells are null
    mode: int = 0o666  # the permissions that its files had in common
    choices: Mapping[str, str] = field(default_factory=dict)  # the columns that the user named
    _columns: dict[str, Column] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        roles = ", ".join(f"{role} = {name}" for role, name in self.roles.items())
        return f"a catalogue of {int(self.described.sum()):,} items ({roles})"

    def summary(self, has_events: Mask) -> dict[str, Any]:
        marks = {
            "items": self.described,
            "only_in_catalogue": self.described & ~has_events,
            "only_in_log": has_events & ~self.described,
            "out_of_stock": ~self.in_stock,
        }
        return {name: int(own.sum()) for name, own in marks.items()} | {"columns": {**self.roles}}

    def require_some_stock(self) -> None:
        """For one that is aligned with a log. A short table may well list only what is sold out."""
        if self.described.mean() > 0.5 and not self.in_stock[self.described].any():
            raise InputError(
                "The catalogue says that every product is out of stock or unpublished. If that is "
                "not so, name the right column with --items-column stock=NAME, or give stock=none."
            )

    def sell_out(self, items: Ints) -> None:
        """The one change in place: a service stops listing these while it loads the next model."""
        self.in_stock[items] = False
        vars(self).pop("listable", None)

    def aligned(self, items: Vocabulary) -> Self:
        """With a row for each of `items`. One that it lacks has no stock to run out of."""
        if items is self.ids:
            return self
        rows = np.full(len(items) + 1, -1)  # an id that `items` lacks lands in the last slot
        rows[items.find(self.ids.text)] = np.arange(len(self.ids))
        rows = rows[:-1]
        return replace(
            self,
            ids=items,
            table=self.table[pl.Series(rows).set(pl.Series(rows < 0), None)],
            in_stock=(rows < 0) | self.in_stock[rows],
            described=(rows >= 0) & self.described[rows],
        )

    def column(self, name: str) -> Column:
        """By the shop's own name for it, however that is spelled, or else by its role."""
        if name not in self._columns:
            spelled = {plain_name(own): own for own in reversed(self.table.columns)}
            plain = plain_name(name)
            own = name if name in self.table else spelled.get(plain) or self.roles.get(plain)
            if own is None:
                names = quoted(dict.fromkeys([*self.roles, *self.table.columns]), 30)
                raise InputError(f"The catalogue has no column {name!r}. It has {names}.")
            if own != name:
                return self.column(own)
            is_list = plain in _LISTS or own == self.roles.get("tags")
            self._columns[own] = Column(self.table[own], is_list, own == self.roles.get("category"))
        return self._columns[name]

    def role(self, role: str) -> Column | None:
        return self.column(self.roles[role]) if role in self.roles else None

    @cached_property
    def titles(self) -> list[str]:
        """What to call each item in a sentence: its title, or else its id."""
        column = self.role("title")
        titles = [None] * len(self.ids) if column is None else column.text.to_list()
        return [title or own for title, own in zip(titles, self.ids.text, strict=True)]

    @cached_property
    def listable(self) -> Mask:
        """[1, items]: `in_stock` as a filter; [0, items] if everything is."""
        return self.in_stock[None][: int(not self.in_stock.all())]

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(f"{self.roles}{self.table.write_csv()}".encode()).hexdigest()[:16]
