"""A sample of a large shop's users, small enough to cut into folds and to learn from."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spectrarec.arrays import Ints, Mask, ranges
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Histories
from spectrarec.data.lines import OrderLines
from spectrarec.data.shards import Population, View, by_shard, on_workers, shard_users

_PURCHASE_SHARE = 0.06  # of the events wanted: where few visitors buy, more buyers are drawn


class Sample(NamedTuple):
    log: EventLog  # whose statistics are the whole shop's
    even: Mask  # [its users]: those who were drawn whether or not they bought

    @staticmethod
    def of(log: EventLog, events: int, rng: np.random.Generator) -> Sample:
        """About so many events. A log that is not much larger is its own sample."""
        if len(log) <= 1.2 * events:
            return Sample(log, np.ones(len(log.users), bool))
        history, draws = log.history, rng.random(len(log.users))
        purchases = np.concatenate([*by_shard(log, _purchases)])
        buyer_rate = min(
            _PURCHASE_SHARE * events / purchases.sum(),
            events / history.lengths[purchases > 0].sum(),
        )
        even = draws < events / len(log)
        drawn = even | (purchases > 0) & (draws < buyer_rate)
        tasks = [(View(log).shard(users).log, drawn[users]) for users in shard_users(log)]
        parts, users = [*on_workers(log, _of_users, tasks)], np.flatnonzero(drawn)
        sample = replace(
            log,
            users=log.users.select(users),
            history=Histories.stack([part.history for part in parts]),
            lines=log.lines and OrderLines(log.lines.orders, _joined_lines(parts)),
            workers=None,
            shop=Population(View(log), ranges(history.offsets[users], history.lengths[users])),
        )
        return Sample(sample, even[users])


def _purchases(shard: EventLog) -> Ints:
    """[users]"""
    return shard.history.count_by_row(shard.is_target)


def _of_users(task: tuple[EventLog, Mask]) -> EventLog:
    return task[0].take_users(np.flatnonzero(task[1]))


def _joined_lines(parts: list[EventLog]) -> dict[str, np.ndarray]:
    arrays = [part.lines.arrays for part in parts if part.lines]
    return {name: np.concatenate([each[name] for each in arrays]) for name in arrays[0]}
