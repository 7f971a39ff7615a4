"""Caps: the most items in a list that may share a category, a brand or any other value."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from spectrarec.arrays import Ints, Number, offsets_of
from spectrarec.data.column import Column
from spectrarec.data.events import EventLog
from spectrarec.errors import RequestError
from spectrarec.jit import compiled
from spectrarec.pipeline.filters import column_of
from spectrarec.pipeline.lists import ScoredLists, allocate, trimmed


class Caps(NamedTuple):
    """A group is one value of one column. An item with an empty cell is in none of its groups."""

    offsets: Ints  # [items + 1]: where each item's groups start in `group`
    group: Ints
    most: Ints  # [groups]


def caps_for(log: EventLog, max_per: Any) -> Caps | None:
    """The same object for the same caps, so that requests can be told to be alike."""
    if not (max_per is None or isinstance(max_per, Mapping)):
        raise RequestError(f"max_per is given like {{'brand': 2}}, not {max_per!r}.", "max_per")
    wanted = []
    for name, most in (max_per or {}).items():
        if isinstance(most, bool) or not isinstance(most, int | np.integer) or most < 1:
            message = f"The cap on {name!r} must be a whole number, at least 1, not {most!r}."
            raise RequestError(message, "max_per")
        wanted.append((column_of(log, str(name), "max_per"), min(int(most), len(log.items))))
    return _caps(tuple(wanted)) if wanted else None


def parse_caps(texts: list[str]) -> dict[str, int]:
    """From texts like `brand=2`. Of two caps on one column, the lower holds."""
    caps: dict[str, int] = {}
    for text in texts:
        if not (found := re.fullmatch(r"(.+)=\s*([0-9]{1,9})\s*", text)):
            raise RequestError(f"A cap is given like category=2, not as {text!r}.", "max_per")
        name, most = found[1].strip(), int(found[2])
        caps[name] = min(most, caps.get(name, most))
    return caps


@lru_cache(maxsize=16)
def _caps(wanted: tuple[tuple[Column, int], ...]) -> Caps:
    items, groups, most = [], [], np.empty(0, np.int32)
    for column, cap in wanted:
        items.append(column.entries["item"].to_numpy())
        groups.append(column.groups + len(most))
        most = np.append(most, np.full(column.groups.max(initial=-1) + 1, cap, np.int32))
    item = np.concatenate(items)
    offsets = offsets_of(np.bincount(item, minlength=len(wanted[0][0].values)))
    return Caps(offsets, np.concatenate(groups)[np.argsort(item, kind="stable")], most)


@compiled
def has_room(caps: Caps, room: Ints, item: Number) -> bool:
    """`room` is [groups]: how many more of each a list may take."""
    fits = True
    for n in range(caps.offsets[item], caps.offsets[item + 1]):
        fits &= room[caps.group[n]] > 0
    return fits


@compiled
def take_room(caps: Caps, room: Ints, items: Ints, count: int) -> None:
    """A `count` of -1 gives it back."""
    for item in items:
        for n in range(caps.offsets[item], caps.offsets[item + 1]):
            room[caps.group[n]] -= count


@compiled
def within_caps(lists: ScoredLists, k: Ints, caps: Caps) -> ScoredLists:
    """The first `k` of each row, passing over an item whose group is full."""
    out, room, size = allocate(len(k), len(lists.item)), caps.most.copy(), 0
    for row in range(len(k)):
        start = size
        for entry in range(lists.offsets[row], lists.offsets[row + 1]):
            if size - start < k[row] and has_room(caps, room, lists.item[entry]):
                out.item[size], out.score[size] = lists.item[entry], lists.score[entry]
                take_room(caps, room, out.item[size : size + 1], 1)
                size += 1
        take_room(caps, room, out.item[start:size], -1)
        out.offsets[row + 1] = size
    return trimmed(out)
