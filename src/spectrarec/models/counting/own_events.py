"""Features from a user's own events: on each candidate, and on all items.

Every value is at least 0, and is 0 where there is no such event. The caller takes log(1 + x).
"""

import numpy as np

from spectrarec.arrays import Floats, Ints
from spectrarec.data.events import EventLog
from spectrarec.data.histories import DAY, HOUR, SECOND, Events
from spectrarec.jit import compiled
from spectrarec.pipeline.lists import ItemLists, mark, row_of, unmark

_FORTY_YEARS = 1.3e9  # seconds
_MINUTES = 600 * SECOND


def own_feature_names(log: EventLog) -> list[str]:
    """In the order in which `_counts` and then `_times` write them."""

    def each(name: str, behaviors: tuple[str, ...] = log.behaviors) -> list[str]:
        return [f"{name}.{behavior}" for behavior in behaviors]

    others = log.behaviors[:-1]
    counts = [
        *("touched", "bought", *each("events")),
        *each("user_items"),
        *each("user_unbought_items", others),
        *each("user_rate", others),
        *each("user_purchases_with", others),
    ]
    times = [
        *(*each("last_recency"), *each("last_freshness"), *each("summed_recency")),
        *("recency", "event_recency", "purchase_recency", "visit_freshness", "first_freshness"),
        *("moments", "score_by_minutes", "score_by_days", "score_by_root_days"),
        *("user_idle", "user_idle_since_purchase", "user_last_hour", "user_moments", "user_live"),
    ]
    return counts + times if log.timed else counts


@compiled
def _counts(events: Events, rates: Floats, candidates: ItemLists, marks: Ints, out: Floats) -> int:
    """Returns the number of rows of `out` that it wrote."""
    behaviors, target = len(rates), len(rates) - 1
    touched, bought, counts = out[0], out[1], out[2 : 2 + behaviors]
    user_items, rest = out[2 + behaviors : 2 + 2 * behaviors], out[2 + 2 * behaviors :]
    unbought_items, user_rate, purchases_with = rest[:target], rest[target:], rest[2 * target :]
    for row in range(len(candidates.offsets) - 1):
        first, last = events.offsets[row], events.offsets[row + 1]
        start, end = candidates.offsets[row], candidates.offsets[row + 1]
        # Events by behaviour, for each of the user's items. Line 0 stands for any other item.
        table, lines = np.zeros((last - first + 1, behaviors), np.int32), 1
        for e in range(first, last):
            if not marks[events.item[e]]:
                marks[events.item[e]] = lines
                lines += 1
            table[marks[events.item[e]], events.behavior[e]] += 1
        for c in range(start, end):
            line = marks[candidates.item[c]]
            touched[c], bought[c] = line > 0, table[line, target] > 0
            for b in range(behaviors):
                counts[b, c] = table[line, b]
        unmark(marks, events.item[first:last])

        purchases = 0
        for b in range(target, -1, -1):
            items = converted = 0
            for line in range(1, lines):
                items += table[line, b] > 0
                converted += (table[line, b] > 0) & (table[line, target] > 0)
            user_items[b, start:end] = items
            if b == target:
                purchases = items
            else:
                unbought_items[b, start:end] = items - converted
                user_rate[b, start:end] = 1000 * (converted + 3 * rates[b]) / (items + 3)
                purchases_with[b, start:end] = (converted + 0.5) / (purchases + 1)
    return 2 + 2 * behaviors + 3 * target


@compiled
def _freshness(time: int, moment: int) -> float:
    """Its logarithm falls with the logarithm of the age, to 0 for "never"."""
    return _FORTY_YEARS / (1 + (moment - time) / SECOND)


@compiled
def _times(
    events: Events,
    moments_after: Ints,
    at: Ints,
    rates: Floats,
    candidates: ItemLists,
    marks: Ints,
    out: Floats,
) -> None:
    behaviors = len(rates)
    last_recency, last_freshness, summed_recency = out, out[behaviors:], out[2 * behaviors :]
    rest = out[3 * behaviors :]
    recency, event_recency, purchase_recency = rest[0], rest[1], rest[2]
    visit_freshness, first_freshness, moments = rest[3], rest[4], rest[5]
    by_minutes, by_days, by_root_days, of_user = rest[6], rest[7], rest[8], rest[9:]
    for row in range(len(at)):
        first, last = events.offsets[row], events.offsets[row + 1]
        start, end = candidates.offsets[row], candidates.offsets[row + 1]
        newest = events.time[last - 1] if last > first else at[row]
        newest_purchase, purchases_after, in_last_hour = at[row], 0, 0
        counted_moment = np.full(end - start, -1)
        mark(marks, candidates, row)
        for e in range(last - 1, first - 1, -1):  # newest first
            time, b, position = events.time[e], events.behavior[e], marks[events.item[e]] - 1
            if position >= 0:
                c, own_recency = start + position, 1 / (1 + moments_after[e])
                if not recency[c]:
                    recency[c], event_recency[c] = own_recency, 1 / (last - e)
                    purchase_recency[c] = 1 / (1 + purchases_after)
                    visit_freshness[c] = _freshness(time, newest)
                if not last_recency[b, c]:
                    last_recency[b, c] = np.sqrt(own_recency)
                    last_freshness[b, c] = _freshness(time, at[row])
                summed_recency[b, c] += own_recency
                rate, age = 1000 * rates[b, events.item[e]], at[row] - time
                by_minutes[c] += rate / (1 + age / _MINUTES)
                by_days[c] += rate / (1 + age / DAY)
                by_root_days[c] += rate / np.sqrt(1 + age / DAY)
                first_freshness[c] = _freshness(time, at[row])
                moments[c] += counted_moment[position] != moments_after[e]
                counted_moment[position] = moments_after[e]
            if b == behaviors - 1:
                newest_purchase = newest_purchase if purchases_after else time
                purchases_after += 1
            in_last_hour += time > newest - HOUR
        unmark(marks, row_of(candidates, row))
        of_user[0, start:end] = (at[row] - newest) / SECOND
        of_user[1, start:end] = (at[row] - newest_purchase) / SECOND
        of_user[2, start:end] = in_last_hour
        of_user[3, start:end] = moments_after[first] + 1 if last > first else 0
        of_user[4, start:end] = at[row] == newest


@compiled
def fill(
    events: Events,
    moments_after: Ints,
    at: Ints,
    rates: Floats,
    shop_rates: Floats,
    candidates: ItemLists,
    marks: Ints,
    out: Floats,
) -> None:
    """The share of pairs that were bought: `rates` is [behaviours, items], and `shop_rates`
    [behaviours]."""
    written = _counts(events, shop_rates, candidates, marks, out)
    if written < len(out):
        _times(events, moments_after, at, rates, candidates, marks, out[written:])
