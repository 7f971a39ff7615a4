"""Whether a log's people buy the same items again."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from spectrarec.data.histories import Events
from spectrarec.data.shards import net_events, summed
from spectrarec.jit import compiled

if TYPE_CHECKING:
    from spectrarec.data.events import EventLog

_LEAST_SHARE = 0.05


class Repeats(NamedTuple):
    """Counted over the purchases after each user's first visit, since only those can be repeats.

    A visit ends when the user buys nothing for a while, so an order sent twice is no repeat.
    """

    purchases: int
    repeats: int

    @property
    def share(self) -> float:
        return self.repeats / max(self.purchases, 1)

    @property
    def common(self) -> bool:
        """By two standard deviations, so that a few accidents in a small log decide nothing."""
        return bool(self.repeats - 2 * self.repeats**0.5 > _LEAST_SHARE * self.purchases)


def repeats_in(log: EventLog, pause: int) -> Repeats:
    """Purchases more than `pause` apart are in different visits."""
    return Repeats(*summed(log, _repeats, pause))


def _repeats(shard: EventLog, pause: int) -> tuple[int, int]:
    events = net_events(shard).history.arrays
    return _count(events, shard.target_index, len(shard.items), pause)


@compiled
def _count(events: Events, target: int, items: int, pause: int) -> tuple[int, int]:
    last_visit = np.zeros(items, np.int64)  # visits are numbered through all users, from 1
    visit = purchases = repeats = 0
    for user in range(len(events.offsets) - 1):
        first_visit, previous = visit + 1, 0
        for e in range(events.offsets[user], events.offsets[user + 1]):
            if events.behavior[e] == target:
                visit += visit < first_visit or events.time[e] - previous > pause
                item, previous = events.item[e], events.time[e]
                if last_visit[item] != visit:
                    purchases += visit > first_visit
                    repeats += last_visit[item] >= first_visit
                    last_visit[item] = visit
    return purchases, repeats
