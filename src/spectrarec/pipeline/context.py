"""What a model is told about each row of a request: the user's history, and the moment."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from spectrarec.arrays import Ints, Mask
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Events, Histories
from spectrarec.jit import item_marks
from spectrarec.pipeline.constraints import Constraints, items_with
from spectrarec.pipeline.request import Request

Result = TypeVar("Result")


@dataclass(eq=False, slots=True)
class Context:
    users: Ints  # [rows]: positions in the model's log, or -1 for a guest
    at: Ints  # [rows]: the moment of asking
    history: Histories  # the log's events and the fresh ones
    past: Histories  # those up to the moment of asking: the input of a model that uses time
    logged: Histories  # the log's events alone
    constraints: Constraints
    # What nearly every compiled loop takes, gathered once.
    events: Events  # of `past`
    moments_after: Ints  # of `past`
    marks: Ints  # the `item_marks` of the thread that made this context
    _results: dict[object, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, log: EventLog, request: Request) -> Self:
        logged, marks = log.history.take(request.users), item_marks(len(log.items))
        history = logged if request.events is None else logged.merge(request.events)
        past = history.until(request.at) if log.timed else history
        excluded = items_with(history.arrays, request.exclude, len(history.item), marks)
        constraints = Constraints(request.k, excluded, request.filter, request.allowed)
        return cls(
            request.users,
            request.at,
            history,
            past,
            logged,
            constraints,
            past.arrays,
            past.moments_after,
            marks,
        )

    def __len__(self) -> int:
        return len(self.users)

    @property
    def fresh(self) -> Mask:
        """[rows]: whose history holds more than the model's log does."""
        return self.history.lengths > self.logged.lengths

    def once(self, compute: Callable[["Context"], Result]) -> Result:
        """`compute(self)`, remembered, for what both candidates and features need."""
        if compute not in self._results:
            self._results[compute] = compute(self)
        result: Result = self._results[compute]
        return result
