"""A short reason for each listed item. A reason is a fact about the log, never a guess."""

import numpy as np

from spectrarec.arrays import Ints, Mask
from spectrarec.data.behaviors import kind_of
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Events
from spectrarec.jit import compiled
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.lists import ItemLists, mark, row_of, unmark

_PHRASES = {
    "view": "viewed before",
    "click": "clicked before",
    "cart": "added to the cart",
    "wishlist": "on the wish list",
    "like": "liked before",
    "refund": "returned before",
}
_BEST_SELLER_SHARE = 0.05


def explain(
    log: EventLog,
    context: Context,
    lists: ItemLists,
    fallback: Mask,
    specific: list[str | None],
    wanted: Mask,
) -> list[str | None]:
    """For each entry: the user's own strongest event on the item, or else the model's reason.

    `specific` holds the model's reasons, and `wanted` marks the rows that asked for reasons.
    """
    strongest = _strongest_behaviors(context.events, lists, context.marks)
    phrases = [_phrase(log, name) for name in log.behaviors]
    leaders = log.best_sellers[: max(int(_BEST_SELLER_SHARE * len(log.items)), 1)]
    sells_best = np.isin(lists.item, leaders) & (log.buyers[lists.item] > 0)

    def reason(
        asked: bool, behavior: int, leader: bool, added: bool, said: str | None
    ) -> str | None:
        if not asked:
            return None
        if behavior >= 0:
            return phrases[behavior]
        general = "next by popularity" if added else "scored highly by the model"
        return said or ("a best-seller" if leader else general)

    columns = (wanted[lists.row], strongest, sells_best, fallback)
    return list(map(reason, *(column.tolist() for column in columns), specific))


def is_purchase(log: EventLog) -> bool:
    return kind_of(log.target) == "buy"


def _phrase(log: EventLog, behavior: str) -> str:
    if behavior == log.target and is_purchase(log):
        return "bought before"
    return _PHRASES.get(kind_of(behavior) or "", f"an earlier {behavior!r} event")


@compiled
def _strongest_behaviors(events: Events, lists: ItemLists, marks: Ints) -> Ints:
    """[entries]: the user's behaviour on the item that is nearest the target, or -1."""
    strongest = np.full(len(lists.item), -1)
    for row in range(len(lists.offsets) - 1):
        mark(marks, lists, row)
        for e in range(events.offsets[row], events.offsets[row + 1]):
            position = marks[events.item[e]]
            if position:
                entry = lists.offsets[row] + position - 1
                strongest[entry] = max(strongest[entry], events.behavior[e])
        unmark(marks, row_of(lists, row))
    return strongest
