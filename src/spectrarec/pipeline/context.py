"""What a model is told about each row of a request: the user's history, and the moment."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from spectrarec.arrays import Ints, Mask
from spectrarec.data.events import EventLog
from spectrarec.data.histories import Events, Histories
from spectrarec.jit import item_marks
from spectrarec.pipeline.caps import Caps
from spectrarec.pipeline.constraints import Constraints, items_with
from spectrarec.pipeline.lists import ItemLists, union
from spectrarec.pipeline.request import Request


@dataclass(eq=False, slots=True)
class Context:
    users: Ints  # [rows]: positions in the model's log, or -1 for a guest
    at: Ints  # [rows]: the moment of asking
    history: Histories  # the log's events of interest, and the fresh ones
    past: Histories  # those up to the moment of asking: the input of a model that uses time
    logged: Histories  # the log's events alone
    whole: Histories  # all that the user did and that stands; behaviours are `feedback.names`
    rejected: Histories | None  # the negative feedback that stands, if there is any
    constraints: Constraints
    # What nearly every compiled loop takes, gathered once.
    events: Events  # of `past`
    moments_after: Ints  # of `past`
    marks: Ints  # the `item_marks` of the thread that made this context
    caps: Caps | None
    cart: ItemLists | None
    given: ItemLists | None
    _results: dict[object, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, log: EventLog, request: Request) -> Self:
        logged, marks = log.history.take(request.users), item_marks(len(log.items))
        if log.gross is None and _is_plain(log, request.events):
            whole = history = logged if request.events is None else logged.merge(request.events)
            rejected = None
        else:
            whole, rejected, history, logged = _with_feedback(log, request, logged)
        past = history.until(request.at) if log.timed else history
        excluded = items_with(whole.arrays, request.exclude, len(whole.item), marks)
        if request.cart is not None:
            excluded = union(excluded, request.cart, marks)
        constraints = Constraints(request.k, excluded, request.filter, request.allowed)
        return cls(
            request.users,
            request.at,
            history,
            past,
            logged,
            whole,
            rejected,
            constraints,
            past.arrays,
            past.moments_after,
            marks,
            request.caps,
            request.cart,
            request.given,
        )

    def __len__(self) -> int:
        return len(self.users)

    @property
    def fresh(self) -> Mask:
        """[rows]: whose history holds more than the model's log does."""
        return self.history.lengths > self.logged.lengths

    def with_history(self, history: Histories) -> Self:
        """The same questions, about guests who have just done this."""
        guests, own = np.full(len(self), -1), (history, history, history, history, None)
        arrays = history.arrays, history.moments_after, self.marks
        return type(self)(guests, self.at, *own, self.constraints, *arrays, None, None, None)

    def once[Result](self, compute: Callable[..., Result], *constants: Any) -> Result:
        """`compute(self, *constants)`, remembered, for what both candidates and features need."""
        if compute not in self._results:
            self._results[compute] = compute(self, *constants)
        result: Result = self._results[compute]
        return result


def _is_plain(log: EventLog, fresh: Histories | None) -> bool:
    """Whether every fresh event shows interest, by a behaviour of the log's."""
    return fresh is None or all(
        behavior < len(log.behaviors) and log.feedback.interest[behavior]
        for behavior in set(fresh.behavior.tolist())
    )


def _with_feedback(
    log: EventLog, request: Request, logged: Histories
) -> tuple[Histories, Histories | None, Histories, Histories]:
    """A context's `whole`, `rejected`, `history` and `logged`.

    A model reads no event on an item that the user has rejected.
    """
    feedback, fresh = log.feedback, request.events
    whole, history, rejected = log.whole.history.take(request.users), logged, None
    if fresh is not None:
        whole, fresh = whole.merge(fresh), fresh.select(feedback.interest[fresh.behavior])
        read_as = feedback.read_as[fresh.behavior]
        history = logged.merge(
            Histories.collect(len(fresh), fresh.row, fresh.item, read_as, fresh.time)
        )
    if np.count_nonzero(negative := feedback.negative[whole.behavior]):
        stands, _ = log.rejections(whole)
        rejected, whole = whole.select(stands), whole.select(stands | ~negative)
        marks = item_marks(len(log.items))
        history, logged = (each.without_items(rejected, marks) for each in (history, logged))
    return whole, rejected, history, logged
