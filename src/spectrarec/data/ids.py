"""Users' own ids, and their positions in the model's arrays."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import compress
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
        self.ids, self._size, self.dtype = ids, len(ids), ids.dtype
        self.aliases = aliases or {}  # other names for some ids: a login's anonymous ids

    @classmethod
    def nameless(cls, size: int) -> Vocabulary:
        return cls(pl.Series([None]).new_from_index(0, size))

    def __len__(self) -> int:
        return self._size

    def __getstate__(self) -> dict[str, Any]:
        """Without the Python objects that were derived from the ids."""
        return {k: v for k, v in vars(self).items() if k not in ("values", "text", "_positions")}

    def __contains__(self, value: object) -> bool:
        return _position(self.finder(1), id_text(value)) != UNKNOWN

    @cached_property
    def values(self) -> list[Any]:
        return self.ids.to_list()

    @cached_property
    def text(self) -> list[str]:
        return self.values if self.dtype == pl.String else [*map(str, self.values)]

    @property
    def first(self) -> str:
        return str(self.ids[0])

    @property
    def names(self) -> tuple[list[str], Ints]:
        """The text of each id and then of each alias, and the position that it stands for."""
        text, positions = self.ids.cast(pl.String), np.arange(len(self))
        if not self.aliases:
            return text.to_list(), positions
        aliases, logins = (pl.Series([*side]) for side in (self.aliases, self.aliases.values()))
        found = _positions_in(text, logins)
        usable = (found != UNKNOWN) & (_positions_in(text, aliases) == UNKNOWN)
        return [*text, *aliases.filter(usable)], np.append(positions, found[usable])

    @cached_property
    def _positions(self) -> dict[str, int]:
        names, positions = self.names
        return dict(zip(names, positions.tolist(), strict=True))

    def finder(self, count: int) -> Callable[[str], int | None]:
        """From a text to its position, for about so many texts."""
        return self._positions.get

    def find(self, ids: Iterable[Any]) -> Ints:
        """The position of each id, or UNKNOWN."""
        texts = [*map(id_text, ids)]
        finder = self.finder(len(texts))
        return np.array([_position(finder, text) for text in texts], np.int32)

    def positions_of(self, other: Vocabulary) -> Ints:
        """Where each of those ids is here; UNKNOWN if it is not, or is only an alias."""
        if other is self:
            return np.arange(len(self), dtype=np.int32)
        return _positions_in(self.ids.cast(pl.String), other.ids.cast(pl.String))

    def take(self, positions: Ints) -> pl.Series:
        return take(self.ids, positions)

    def select(self, positions: Ints) -> Vocabulary:
        """Some of the ids, with their aliases."""
        chosen = Vocabulary(self.take(positions))
        kept = set(chosen.text) if self.aliases else ()
        chosen.aliases = {alias: name for alias, name in self.aliases.items() if name in kept}
        return chosen

    def extend(self, other: Vocabulary) -> Vocabulary:
        """These ids in their positions, and then the new ones of `other`."""
        new = self.typed(compress(other.text, self.find(other.text) == UNKNOWN))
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
        if self.dtype == pl.String:
            return text
        try:
            numbers = [*map(int, written)]
            return pl.Series(numbers, dtype=self.dtype) if [*map(str, numbers)] == written else text
        except ValueError, TypeError, OverflowError:  # not numbers, or too large for the type
            return text


def _position(finder: Callable[[str], int | None], text: str) -> int:
    """`7.0` and `7` find each other, unless both are ids."""
    found = finder(text)
    if found is None and (whole := text.removesuffix(".0")).isdecimal():
        found = finder(f"{text}.0" if whole == text else whole)
    return UNKNOWN if found is None else found


def _positions_in(known: pl.Series, wanted: pl.Series) -> Ints:
    positions = pl.int_range(len(known), dtype=pl.Int32, eager=True)
    return wanted.replace_strict(known, positions, default=UNKNOWN).to_numpy(writable=True)


def take(values: pl.Series, positions: Ints) -> pl.Series:
    # Polars takes this form of index five times as fast as any other, for a short list.
    return values[pl.Series(positions.astype(np.uint32))]


def none_known(what: str, ids: Sequence[Any], known: Vocabulary) -> str:
    """A message that shows an id from each side, which usually makes the cause plain."""
    return (
        f"The model knows none of the ids in {what}. They look like {id_text(ids[0])!r}, "
        f"and the model's like {known.first!r}."
    )
