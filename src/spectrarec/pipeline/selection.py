"""Scores, through constraints, to the exact top K. Equal scores are ordered by item position."""

import numpy as np

from spectrarec.arrays import Floats, Ints, Mask, Number
from spectrarec.data.events import EventLog
from spectrarec.errors import NumericalError
from spectrarec.jit import compiled, item_marks
from spectrarec.pipeline.caps import Caps, has_room, take_room, within_caps
from spectrarec.pipeline.constraints import NO_FILTER, Constraints, excluding
from spectrarec.pipeline.lists import (
    ItemLists,
    ScoredLists,
    allocate,
    mark,
    row_of,
    trimmed,
    unmark,
)

# [rows, items] for a model that scores everything; or only some items of each row.
type Scores = Floats | ScoredLists

_BISECTIONS = 8
_DEEPER = 8
_NO_ITEMS = np.empty(0, np.int32)


def top_k(scores: Scores, constraints: Constraints, caps: Caps | None = None) -> ScoredLists:
    """The best items of each row that the constraints and the caps let through, the best first."""
    lists, marks = as_lists(scores), item_marks(constraints.items)
    if caps is None:
        best, finite = best_of(lists, constraints, marks)
        require_finite(finite)
        return best
    depth = constraints.k * _DEEPER
    while True:
        best = top_k(lists, Constraints(depth, *constraints[1:]))
        kept = within_caps(best, constraints.k, caps)
        if len(kept.item) == sum(constraints.k.tolist()):
            return kept
        if not (short := (kept.lengths < constraints.k) & (best.lengths == depth)).any():
            return kept
        depth = np.where(short, depth * _DEEPER, depth)


def as_lists(scores: Scores) -> ScoredLists:
    """Dense scores become rows whose `item` is left empty, which `best_of` understands."""
    if isinstance(scores, ScoredLists):
        return scores
    rows, items = scores.shape
    flat = np.require(scores, np.float32, ["C", "W"]).ravel()
    return ScoredLists(np.arange(rows + 1) * items, _NO_ITEMS, flat)


def require_finite(finite: bool) -> None:
    if not finite:
        raise NumericalError("The model gave scores that are NaN or infinite. Train it again.")


def first_allowed(
    order: Ints,
    scores: Floats,
    constraints: Constraints,
    caps: Caps | None = None,
    listed: ItemLists | None = None,
) -> ScoredLists:
    """The first items of `order` that each row may list, with their `scores` by item.

    What is `listed` already counts towards the caps.
    """
    only = np.zeros(len(constraints.k), np.int64)
    return first_allowed_of(order[None], scores[None], only, constraints, caps, listed)


def first_allowed_of(
    orders: Ints,
    scores: Floats,
    which: Ints,
    constraints: Constraints,
    caps: Caps | None = None,
    listed: ItemLists | None = None,
) -> ScoredLists:
    """`first_allowed` with [orders, items] arrays, of which each row names one in `which`."""
    listed = listed or ItemLists(np.zeros(len(which) + 1, np.int64), _NO_ITEMS)
    marks = item_marks(constraints.items)
    return _first_allowed(orders, scores, which, constraints, caps, listed, marks)


def with_fallback(
    lists: ScoredLists,
    log: EventLog,
    constraints: Constraints,
    caps: Caps | None,
    demoted: ScoredLists | None,
) -> tuple[ScoredLists, Mask]:
    """Fill short lists with what sells now, and mark the entries that were added.

    The `demoted` items, whose scores are below 1, come only after all others.
    """
    if len(lists.item) == sum(constraints.k.tolist()):
        return lists, np.zeros(len(lists.item), bool)
    marks = item_marks(constraints.items)
    missing = excluding(constraints, lists.items, constraints.k - lists.lengths, marks)
    others = missing if demoted is None else excluding(missing, demoted.items, missing.k, marks)
    added = first_allowed(log.recent_best_sellers, log.recent_popularity, others, caps, lists.items)
    if demoted is not None:
        added, _ = _append(added, top_k(demoted, missing._replace(k=demoted.lengths)))
    full, is_added = _append(lists, added)
    if demoted is None:
        return full, is_added
    full = full if caps is None else within_caps(full, constraints.k, caps)
    full = full.select(full.rank <= constraints.k[full.row])
    return full, full.rank > lists.lengths[full.row]


@compiled
def _worse(score: float, item: Number, other_score: float, other_item: Number) -> bool:
    return bool((score < other_score) | ((score == other_score) & (item > other_item)))


@compiled
def _replace_worst(scores: Floats, items: Ints, size: int, score: float, item: Number) -> None:
    """In a binary heap of `size` entries, whose root is the worst."""
    parent, child = 0, 1
    while child < size:
        right = min(child + 1, size - 1)
        child += _worse(scores[right], items[right], scores[child], items[child])
        if not _worse(scores[child], items[child], score, item):
            break
        scores[parent], items[parent] = scores[child], items[child]
        parent, child = child, 2 * child + 1
    scores[parent], items[parent] = score, item


@compiled
def _threshold(scores: Floats, count: int) -> Number:
    """A score that at least `count` entries reach, and not many more.

    Counting vectorises, so bisection costs far less than the heap steps that it saves.
    """
    if len(scores) < 2 * count:
        return np.float32(-np.inf)
    low = high = scores[0]
    for score in scores[:: len(scores) // count]:  # `count` entries or more reach their minimum
        low, high = min(low, score), max(high, score)
    for _ in range(_BISECTIONS):
        middle, reached = (low + high) / np.float32(2), np.int32(0)
        for n in range(len(scores)):
            reached = np.int32(reached + np.int32(scores[n] >= middle))
        if reached < count:
            high = middle
        elif reached <= count + count // 4:
            return middle
        else:
            low, high = middle, high + (high - middle) / np.float32(2)
    return low


@compiled
def best_of(lists: ScoredLists, constraints: Constraints, marks: Ints) -> tuple[ScoredLists, bool]:
    """`top_k` for compiled code. It also says whether no score was NaN or infinitely high."""
    rows, dense, finite = len(constraints.k), len(lists.item) == 0, True
    total = 0
    for row in range(rows):
        total += min(constraints.k[row], lists.offsets[row + 1] - lists.offsets[row])
    out = allocate(rows, total)
    for row in range(rows):
        first, end, start = lists.offsets[row], lists.offsets[row + 1], out.offsets[row]
        k, kept, own_filter = min(constraints.k[row], end - first), 0, constraints.filter[row]
        given, excluded = lists.score[first:end], row_of(constraints.excluded, row)
        scores, items = out.score[start : start + k], out.item[start : start + k]
        mark(marks, constraints.excluded, row)
        # Only a filter can leave too few entries above the threshold. Then all are read.
        for bound in (_threshold(given, k + len(excluded) + 1), np.float32(-np.inf)):
            if kept == k:
                break
            scores[:], items[:], kept = -np.inf, -1, 0  # a heap of entries that any item beats
            for position in range(len(given)):
                score = given[position]
                if score < bound:
                    continue
                finite &= score < np.inf
                item = np.int32(position) if dense else lists.item[first + position]
                allowed = own_filter == NO_FILTER or constraints.allowed[own_filter, item]
                if allowed and not marks[item] and _worse(scores[0], items[0], score, item):
                    _replace_worst(scores, items, k, score, item)
                    kept = min(kept + 1, k)
        unmark(marks, excluded)
        for size in range(k - 1, 0, -1):  # heapsort
            score, item = scores[size], items[size]
            scores[size], items[size] = scores[0], items[0]
            _replace_worst(scores, items, size, score, item)
        out.offsets[row + 1] = start + kept
    return trimmed(out), finite


@compiled
def _first_allowed(
    orders: Ints,
    scores: Floats,
    which: Ints,
    constraints: Constraints,
    caps: Caps | None,
    listed: ItemLists,
    marks: Ints,
) -> ScoredLists:
    total = size = 0
    for k in constraints.k:
        total += min(k, orders.shape[1])
    out = allocate(len(which), total)
    if caps is not None:
        room = caps.most.copy()
    for row, order in enumerate(which):
        own_filter, full = constraints.filter[row], size + constraints.k[row]
        mark(marks, constraints.excluded, row)
        if caps is not None:
            take_room(caps, room, row_of(listed, row), 1)
        for item in orders[order]:
            if size == full:
                break
            if (own_filter != NO_FILTER and not constraints.allowed[own_filter, item]) or marks[
                item
            ]:
                continue
            out.item[size], out.score[size] = item, scores[order, item]
            if caps is None:
                size += 1
            elif has_room(caps, room, item):
                take_room(caps, room, out.item[size : size + 1], 1)
                size += 1
        if caps is not None:
            take_room(caps, room, row_of(listed, row), -1)
            take_room(caps, room, out.item[out.offsets[row] : size], -1)
        unmark(marks, row_of(constraints.excluded, row))
        out.offsets[row + 1] = size
    return trimmed(out)


@compiled
def _append(lists: ScoredLists, popular: ScoredLists) -> tuple[ScoredLists, Mask]:
    rows, size = len(lists.offsets) - 1, 0
    out = allocate(rows, len(lists.item) + len(popular.item))
    added = np.zeros(len(out.item), np.bool_)
    for row in range(rows):
        shift = np.float32(0)
        for entry in range(lists.offsets[row], lists.offsets[row + 1]):
            out.item[size], out.score[size] = lists.item[entry], lists.score[entry]
            # Popularity is below 1, so this keeps scores from rising down the list.
            shift = lists.score[entry] - np.float32(1)
            size += 1
        for entry in range(popular.offsets[row], popular.offsets[row + 1]):
            out.item[size], out.score[size] = popular.item[entry], popular.score[entry] + shift
            added[size] = True
            size += 1
        out.offsets[row + 1] = size
    return out, added
