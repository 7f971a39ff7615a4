"""Features of repeat buying: the user's rhythm with an item, the item's own, and the user's pace.

Every value is at least 0, and the caller takes log(1 + x). Counts are scaled up, so that this is
their logarithm even when they are small.
"""

import numpy as np

from spectrarec.arrays import Floats, Ints
from spectrarec.data.events import EventLog
from spectrarec.data.histories import DAY, Events
from spectrarec.data.shards import summed
from spectrarec.jit import compiled
from spectrarec.pipeline.features import copy_item_features
from spectrarec.pipeline.habits import habits_of
from spectrarec.pipeline.lists import ItemLists, ScoredLists, mark, row_of, scores_of, unmark

_DAYS = (7.0, 30.0, 180.0)  # half-lives
_VISITS = (2.0, 8.0, 32.0)
_ITEM_DAYS = (2.5, 6.0, 14.0, 120.0)
_RATES = 2  # rebuying is counted at the longest half-lives alone
_PERIODS = 32
_SCALE = 100
_PRIOR_REPEATS = 2
FEATURES = (
    "score",
    *(f"purchases.{days:.0f}_days" for days in _DAYS),
    *(f"share_of_visits.{visits:.0f}" for visits in _VISITS),
    *("share_since_first", "visits_since", "pause", "pause_spread", "overdue", "item_overdue"),
    *("user_pace", "user_basket", "user_repeat_share"),
    *(f"item_rebuy_rate.{days:.0f}_days" for days in _ITEM_DAYS[-_RATES:]),
    *(f"item_sales.{days:g}_days" for days in _ITEM_DAYS),
    *("item_repeat_share", "item_burstiness", "item_pause"),
)


def item_features(log: EventLog) -> Floats:
    """[items, features]. An item with few buyers is taken to be like the shop's others."""
    sales, repeats, chances, totals, by_period = summed(
        log, _counts, log.visit_pause, *log.time_span
    )

    def ratio(part: Floats, whole: Floats) -> Floats:
        usual = (part.sum(-1, keepdims=True) + 1) / (whole.sum(-1, keepdims=True) + 1)
        relative: Floats = (part + _PRIOR_REPEATS) / (whole + _PRIOR_REPEATS / usual) / usual
        return relative

    bought, bought_again, log_pauses = totals
    usual_pause = log_pauses.sum() / max(bought_again.sum(), 1)
    columns = [
        *(_SCALE * ratio(repeats, chances)[-_RATES:]),
        *(_SCALE * len(log.items) * sales / (sales.sum(1, keepdims=True) + 1e-9)),
        _SCALE * ratio(bought_again, bought),
        by_period.std(1) / np.sqrt(by_period.mean(1) + 0.1),  # about 1 for steady sales
        np.exp((log_pauses + _PRIOR_REPEATS * usual_pause) / (bought_again + _PRIOR_REPEATS)),
    ]
    return np.stack(columns, 1, dtype=np.float32)


def _counts(shard: EventLog, pause: int, oldest: int, newest: int) -> tuple[Floats, ...]:
    events, target, items = shard.history.arrays, shard.target_index, len(shard.items)
    by_period = _by_period(events, target, oldest, newest, items)
    return *_count(events, target, pause, newest, items), by_period


@compiled
def _by_period(events: Events, target: int, oldest: int, newest: int, items: int) -> Floats:
    """[items, periods]: the purchases in equal parts of the log's time."""
    counts, length = np.zeros((items, _PERIODS), np.float32), (newest - oldest) // _PERIODS + 1
    for e, item in enumerate(events.item):
        if events.behavior[e] == target and oldest <= events.time[e] <= newest:
            counts[item, (events.time[e] - oldest) // length] += 1
    return counts


@compiled
def _count(
    events: Events, target: int, pause: int, now: int, items: int
) -> tuple[Floats, Floats, Floats, Floats]:
    """Three [half-lives, items] of decayed counts: sales; repeats; and later visits of the item's
    buyers, each a chance to buy it again. Then [3, items]: sales, repeats, summed log pauses."""
    shape = len(_ITEM_DAYS), items
    sales, repeats, chances = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    totals, last = np.zeros((3, items)), np.zeros(items, np.int64)
    last_user = np.zeros(items, np.int32)  # numbered from 1
    weight, visits = np.zeros(len(_ITEM_DAYS)), np.zeros(len(_ITEM_DAYS))
    own = np.empty(items, np.int32)
    for user in range(1, len(events.offsets)):
        visits[:], count, previous = 0, 0, 0
        for e in range(events.offsets[user - 1], events.offsets[user]):
            if events.behavior[e] != target:
                continue
            item, time = events.item[e], events.time[e]
            if not count or time - previous > pause:
                for h, days in enumerate(_ITEM_DAYS):
                    weight[h] = 2 ** (-abs(now - time) / (days * DAY))
                    visits[h] += weight[h]
            first = last_user[item] != user
            if first or time - last[item] > pause:
                totals[0, item] += 1
                for h in range(len(weight)):
                    sales[h, item] += weight[h]
                    repeats[h, item] += 0 if first else weight[h]
                    chances[h, item] -= visits[h] if first else 0
                if first:
                    own[count] = item
                    count += 1
                else:
                    totals[1, item] += 1
                    totals[2, item] += np.log((time - last[item]) / DAY)
            last_user[item], last[item], previous = user, time, time
        for item in own[:count]:
            for h in range(len(weight)):
                chances[h, item] += visits[h]
    return sales, repeats, np.maximum(chances, 0), totals


@compiled
def _shares(
    events: Events, at: Ints, target: int, pause: int, lists: ItemLists, marks: Ints, out: Floats
) -> None:
    """The features from `purchases` to `visits_since`, and the user's in the last three rows."""
    days, shares = len(_DAYS), len(_DAYS) + len(_VISITS)
    weights, totals = np.zeros(shares), np.zeros(shares)
    for row, moment in enumerate(at):
        start, end = lists.offsets[row], lists.offsets[row + 1]
        counted = np.zeros(end - start, np.int64)  # the oldest visit so far with the candidate
        visit = purchases = previous = 0
        totals[:] = 0
        mark(marks, lists, row)
        for e in range(events.offsets[row + 1] - 1, events.offsets[row] - 1, -1):  # newest first
            if events.behavior[e] != target:
                continue
            if not visit or previous - events.time[e] > pause:
                for h, half_life in enumerate(_DAYS):
                    weights[h] = 2 ** ((events.time[e] - moment) / (half_life * DAY))
                for h, half_life in enumerate(_VISITS):
                    weights[days + h] = 2 ** (-visit / half_life)
                totals += weights
                visit += 1
            previous, position = events.time[e], marks[events.item[e]] - 1
            purchases += 1
            if position >= 0 and counted[position] != visit:
                c = start + position
                for h in range(shares):
                    out[h, c] += _SCALE * weights[h]
                out[shares, c] += 1
                out[shares + 1, c] = out[shares + 1, c] if counted[position] else visit
                counted[position] = visit
        unmark(marks, row_of(lists, row))
        for c in range(start, end):
            if counted[c - start]:
                for h in range(days, shares):
                    out[h, c] /= totals[h]
                out[shares, c] *= _SCALE / (counted[c - start] + 1)
        out[-3, start:end] = _SCALE * totals[1]
        out[-2, start:end] = purchases / max(visit, 1)
        repeats = 0
        for e in range(events.offsets[row], events.offsets[row + 1]):
            if events.behavior[e] == target:
                repeats += marks[events.item[e]]
                marks[events.item[e]] = 1
        unmark(marks, events.item[events.offsets[row] : events.offsets[row + 1]])
        out[-1, start:end] = _SCALE * repeats / (purchases + 1)


@compiled
def fill(
    events: Events,
    at: Ints,
    target: int,
    pause: int,
    scores: ScoredLists,
    of_items: Floats,
    candidates: ItemLists,
    marks: Ints,
    out: Floats,
) -> None:
    """`out` is [FEATURES, candidates]."""
    item_rows = len(out) - of_items.shape[1]
    copy_item_features(of_items, candidates.item, out[item_rows:])
    _shares(events, at, target, pause, candidates, marks, out[1:item_rows])
    for c, score in enumerate(scores_of(candidates, scores, marks)):
        out[0, c] = _SCALE * score
    habits, rhythm = habits_of(events, target, pause, candidates, marks), out[item_rows - 7 :]
    for row, moment in enumerate(at):
        for c in range(candidates.offsets[row], candidates.offsets[row + 1]):
            age = moment - habits.last[c]
            if habits.times[c] > 1:
                rhythm[0, c] = habits.pause[c] / DAY
                rhythm[1, c] = 10 * habits.spread[c] / habits.pause[c]
                rhythm[2, c] = 10 * age / habits.pause[c]
            if habits.times[c]:
                rhythm[3, c] = 10 * age / DAY / out[-1, c]
