"""Having the sources count a log. A cluster does that while the trainer is busy with others."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from spectrarec.data.events import EventLog
from spectrarec.data.ids import UNKNOWN
from spectrarec.data.shards import view_of
from spectrarec.memory import release_memory
from spectrarec.models.contract import Change, Model
from spectrarec.models.neural import NeuralRecommender
from spectrarec.threads import meanwhile


def indexed(
    log_of: Callable[[], EventLog], sources: list[Model[Any]], whole: EventLog
) -> Callable[[], list[Model[Any]]]:
    """What gives copies of the sources that have indexed a log, which is a part of `whole`."""
    copies, workers = [*map(copy.copy, sources)], view_of(whole).log.workers

    def counted() -> EventLog:
        release_memory()
        log = log_of()
        for source in copies:
            if not isinstance(source, NeuralRecommender):
                source.index(log)
                if workers:
                    source.restore(log, workers.stored({**source.state()}))
                release_memory()
        return log

    def finished() -> list[Model[Any]]:
        log = counting()
        for source in copies:
            if isinstance(source, NeuralRecommender):
                source.index(log)
        return [source_for(source, log) for source in copies]

    counting = meanwhile(counted) if workers else counted
    return finished


def source_for(source: Model[Any], log: EventLog) -> Model[Any]:
    """What answers for a source in a model of `log`.

    A neural source that knows only a sample of the users takes everybody for a guest. Otherwise
    the ranker would learn to trust vectors that most users do not have.
    """
    answering = source.as_source()
    if source.log.shop is not None and isinstance(source, NeuralRecommender):
        answering.carry_over(Change(log, np.full(len(source.log.users), UNKNOWN), recount=False))
    return answering
