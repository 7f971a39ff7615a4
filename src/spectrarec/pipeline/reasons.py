"""A short reason for each listed item. A reason is a fact about the log, never a guess."""

import numpy as np

from spectrarec.arrays import Ints, Mask
from spectrarec.data.behaviors import kind_of
from spectrarec.data.events import EventLog
from spectrarec.data.histories import DAY, Events, Histories
from spectrarec.data.horizon import duration_text
from spectrarec.jit import compiled
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.habits import habits_of
from spectrarec.pipeline.lists import ItemLists, mark, row_of, unmark

_PHRASES = {
    "view": "viewed before",
    "click": "clicked before",
    "cart": "added to the cart",
    "wishlist": "on the wish list",
    "like": "liked before",
    "refund": "returned before",
    "removal": "removed before",
}
_BEST_SELLER_SHARE = 0.05
_FEWEST_FOR_A_RHYTHM = 3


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
    feedback, done = log.feedback, context.whole.until(context.at) if log.timed else context.whole
    # Negative feedback says most, then the behaviour nearest the target; an impression nothing.
    strength = np.where(feedback.negative, len(feedback.names), feedback.read_as + 1)
    strength *= feedback.interest | feedback.negative
    strongest = _strongest_behaviors(done.arrays, strength, lists, context.marks)
    phrases = [_phrase(log, name) for name in feedback.names]
    habits = purchase_habits(log, done, context.at, lists, context.marks)
    active = np.count_nonzero(log.item_events)
    leaders = log.recent_best_sellers[: max(int(_BEST_SELLER_SHARE * active), 1)]
    sells_best = np.isin(lists.item, leaders) & (log.buyers[lists.item] > 0)

    def reason(
        asked: bool, behavior: int, leader: bool, added: bool, said: str | None, habit: str | None
    ) -> str | None:
        if not asked:
            return None
        if habit and behavior == log.target_index:
            return habit
        if behavior >= 0:
            return phrases[behavior]
        general = "next by popularity" if added else "scored highly by the model"
        return said or ("a best-seller" if leader else general)

    columns = (wanted[lists.row], strongest, sells_best, fallback)
    return list(
        map(reason, *(column.tolist() for column in columns), specific, habits, strict=True)
    )


def purchase_habits(
    log: EventLog, done: Histories, at: Ints, lists: ItemLists, marks: Ints
) -> list[str | None]:
    """[entries]: how often and when the user bought the item, where they did."""
    if not (log.timed and log.dated and kind_of(log.target) in ("buy", None)):
        return [None] * len(lists.item)
    verb = "bought" if is_purchase(log) else f"a {log.target!r} event"
    habits = habits_of(done.arrays, log.target_index, log.visit_pause, lists, marks)

    def phrase(times: int, pause: float, spread: float, age: int) -> str | None:
        if not times:
            return None
        last = f"{duration_text(age)} ago" if age >= DAY else "within the last day"
        if times == 1:
            return f"{verb} {last}"
        if times < _FEWEST_FOR_A_RHYTHM or spread > pause:
            return f"{verb} {'twice' if times == 2 else f'{times} times'}; last {last}"
        return f"{verb} about every {duration_text(pause).removeprefix('1 ')}; last {last}"

    columns = (habits.times, habits.pause, habits.spread, at[lists.row] - habits.last)
    return [*map(phrase, *(column.tolist() for column in columns), strict=True)]


def is_purchase(log: EventLog) -> bool:
    return kind_of(log.target) == "buy"


def _phrase(log: EventLog, behavior: str) -> str:
    if behavior == log.target and is_purchase(log):
        return "bought before"
    return _PHRASES.get(kind_of(behavior) or "", f"an earlier {behavior!r} event")


@compiled
def _strongest_behaviors(events: Events, strength: Ints, lists: ItemLists, marks: Ints) -> Ints:
    """[entries]: the user's behaviour on the item that has the most `strength`, or -1."""
    strongest = np.full(len(lists.item), -1)
    for row in range(len(lists.offsets) - 1):
        mark(marks, lists, row)
        for e in range(events.offsets[row], events.offsets[row + 1]):
            position = marks[events.item[e]]
            if position:
                entry = lists.offsets[row] + position - 1
                so_far = strength[strongest[entry]] if strongest[entry] >= 0 else 1
                if strength[events.behavior[e]] >= so_far:
                    strongest[entry] = events.behavior[e]
        unmark(marks, row_of(lists, row))
    return strongest
