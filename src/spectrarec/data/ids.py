"""Users' own ids, and their positions in the model's arrays."""

import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from spectrarec.arrays import Ints
from spectrarec.errors import InputError

UNKNOWN = -1


def id_text(value: Any) -> str:
    """An id as text, from any type that holds exactly one."""
    if type(value) is str:
        return value.strip()
    if type(value) is int:
        return str(value)
    if hasattr(value, "tolist"):  # of NumPy or torch
        if "float32" in str(getattr(value, "dtype", "")) and (abs(value) > 2**24).any():
            raise InputError(f"The id {value} is a float32, which has lost digits. Use integers.")
        value = value.tolist()
    if isinstance(value, list | tuple | set | dict):
        if len(value) != 1 or isinstance(value, dict):
            raise InputError(f"{value!r} is not one id. Give a flat list of ids.")
        return id_text(*value)  # a row of one column, as a database gives it
    # pandas turns whole numbers into floats when one of them is missing.
    if isinstance(value, float | Decimal) and math.isfinite(value) and value == int(value):
        return str(int(value))
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()


class Vocabulary:
    """Distinct ids in the type that they were given in. They are matched by their text."""

    def __init__(self, ids: pl.Series, aliases: Mapping[str, str] | None = None) -> None:
        self.ids, self._size = ids, len(ids)
        self.aliases = aliases or {}  # other names for some ids: a login's anonymous ids

    def __len__(self) -> int:
        return self._size

    def __contains__(self, value: object) -> bool:
        return self._position(id_text(value)) != UNKNOWN

    @cached_property
    def values(self) -> list[Any]:
        return self.ids.to_list()

    @cached_property
    def text(self) -> list[str]:
        return self.values if self.ids.dtype == pl.String else [*map(str, self.values)]

    @cached_property
    def _positions(self) -> dict[str, int]:
        own = dict(zip(self.text, range(len(self)), strict=True))
        return {alias: own[name] for alias, name in self.aliases.items() if name in own} | own

    def _position(self, text: str) -> int:
        """`7.0` and `7` find each other, unless both are ids."""
        found = self._positions.get(text)
        if found is None and (whole := text.removesuffix(".0")).isdecimal():
            found = self._positions.get(f"{text}.0" if whole == text else whole)
        return UNKNOWN if found is None else found

    def find(self, ids: Iterable[Any]) -> Ints:
        """The position of each id, or UNKNOWN."""
        known, position = self._positions, self._position
        texts = map(id_text, ids)
        return np.array([known[t] if t in known else position(t) for t in texts], np.int32)

    def positions_of(self, earlier: "Vocabulary") -> Ints:
        """Where each of those ids is now; UNKNOWN if it is gone, or is now only an alias."""
        found = self.find(earlier.text)
        if self.aliases:
            found[[self.text[n] != own for n, own in zip(found, earlier.text, strict=True)]] = (
                UNKNOWN
            )
        return found

    def take(self, positions: Ints) -> pl.Series:
        return take(self.ids, positions)

    def select(self, positions: Ints) -> "Vocabulary":
        """Some of the ids, with their aliases."""
        chosen = Vocabulary(self.take(positions))
        kept = set(chosen.text) if self.aliases else ()
        chosen.aliases = {alias: name for alias, name in self.aliases.items() if name in kept}
        return chosen

    def extend(self, other: "Vocabulary") -> "Vocabulary":
        """These ids in their positions, and then the new ones of `other`."""
        new = self.typed(text for text in other.text if text not in self)
        if not (len(new) or other.aliases):
            return self
        return Vocabulary(
            pl.concat([self.ids.cast(new.dtype), new], rechunk=True),
            {**other.aliases, **self.aliases},
        )

    def typed(self, ids: Iterable[Any]) -> pl.Series:
        """The ids in this vocabulary's type if that loses nothing, and as text otherwise."""
        written = [id_text(value) for value in ids]
        text = pl.Series(written, dtype=pl.String)
        if self.ids.dtype == pl.String:
            return text
        try:
            numbers = [*map(int, written)]
            return (
                pl.Series(numbers, dtype=self.ids.dtype)
                if [*map(str, numbers)] == written
                else text
            )
        except (ValueError, TypeError, OverflowError):  # not numbers, or too large for the type
            return text


def take(values: pl.Series, positions: Ints) -> pl.Series:
    # Polars takes this form of index five times as fast as any other, for a short list.
    return values[pl.Series(positions.astype(np.uint32))]


def none_known(what: str, ids: Sequence[Any], known: Vocabulary) -> str:
    """A message that shows an id from each side, which usually makes the cause plain."""
    return (
        f"The model knows none of the ids in {what}. They look like {id_text(ids[0])!r}, "
        f"and the model's like {known.text[0]!r}."
    )
