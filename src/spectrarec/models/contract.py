"""What a model's author writes. `Recommender` builds the user's interface on top of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from spectrarec.arrays import Floats, Ints
from spectrarec.data.events import EventLog
from spectrarec.errors import InputError
from spectrarec.evaluation.heldout import HeldOut
from spectrarec.models.similarity.nearest import cosine_neighbors
from spectrarec.models.similarity.substitutes import Substitutes
from spectrarec.options import Options
from spectrarec.pipeline.constraints import Constraints
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.demotion import DEMOTED_NEIGHBORS
from spectrarec.pipeline.lists import ItemLists, ScoredLists, scores_of
from spectrarec.pipeline.selection import Scores
from spectrarec.training.run import Epoch, Run

type State = Mapping[str, NDArray[Any]]


class Change(NamedTuple):
    """A trained model's log after an update. Its items keep their positions, and may be more."""

    log: EventLog
    users: Ints  # [users before]: the position of each now, or -1
    recount: bool  # false after so small a change that costly tables may stay as they are


class Model[Config: Options](ABC):
    """A model scores items. Ids, filters, ties and fallbacks belong to the pipeline.

    Only `score` is required. Any model can then be a source of the hybrid model too.
    """

    name: str
    options_type: ClassVar[type[Options]] = Options
    needs_time: ClassVar[bool] = False
    needs_catalogue: ClassVar[bool] = False
    shares_batches: ClassVar[bool] = False  # whether several workers can train it any faster

    def __init__(self, **options: Any) -> None:
        self.options = cast(Config, self.options_type.parse(options))
        self.device = "cpu"
        self.curve: list[Epoch] = []
        self.validation: dict[str, Any] = {}
        self._log: EventLog | None = None
        self._neighbors: tuple[EventLog, ScoredLists] | None = None
        self._substitutes: Substitutes | None = None

    @property
    def log(self) -> EventLog:
        """The events that the model has learned from."""
        if self._log is None:
            raise InputError(f"This {self.name} model is not trained yet. Call fit first.")
        return self._log

    # Training

    @property
    def trains_with_torch(self) -> bool:
        return self.answers_with_torch

    def require_usable(self, log: EventLog) -> None:
        if self.needs_time and not log.timed:
            raise InputError(
                f"The {self.name} model reads events in order, and this log has no timestamps. "
                "Name the time column with --time-column, or, if the rows are in the order that "
                "they happened, use --row-order (in Python, row_order=True in read_events)."
            )
        if self.needs_catalogue and log.catalogue is None:
            raise InputError(f"The {self.name} model needs a catalogue. Give it with --items FILE.")

    def index(self, log: EventLog) -> None:
        """Count a log whose positions are those of any earlier one. No gradient descent."""
        self._log = log

    def train(self, log: EventLog, valid: HeldOut | None, run: Run) -> None:
        """Learn from nothing but `log`, stopping early on `valid`."""
        self.index(log)

    def fine_tune(self, log: EventLog, run: Run) -> None:
        """After training on most of a log, learn from the whole of it."""
        self.index(log)

    def carry_over(self, change: Change) -> None:
        """Answer from a changed log, with no gradient descent. Drop what a removed user left."""
        self.index(change.log)

    def state(self) -> State:
        """The arrays to save, beside the log and the options."""
        return {}

    def restore(self, log: EventLog, state: State) -> None:
        self.index(log)

    # Answering

    @property
    def answers_with_torch(self) -> bool:
        return False

    @abstractmethod
    def score(self, context: Context) -> Scores:
        """Higher is better. A row's scores must not depend on the other rows."""

    def memory_per_row(self, k: int) -> int:
        """Roughly how many numbers scoring one row holds at once; it sizes the blocks."""
        return min(len(self.log.items), 50_000)

    def reasons(self, context: Context, lists: ItemLists) -> list[str | None]:
        """Why each entry is listed, where the model can say something specific and true."""
        return [None] * len(lists.item)

    @property
    def neighbors(self) -> ScoredLists:
        """Each item's nearest items, which share the blame when a user rejects it."""
        if self._neighbors is None or self._neighbors[0] is not self.log:
            self._neighbors = self.log, cosine_neighbors(self.log, DEMOTED_NEIGHBORS)
        return self._neighbors[1]

    def similarity(self, items: Ints) -> Scores:
        """A row per given item. By default, from shared users and from the catalogue."""
        if self._substitutes is None or self._substitutes.log is not self.log:
            self._substitutes = Substitutes(self.log)
        return self._substitutes.scores(items)

    def vectors(self) -> tuple[Floats, Floats]:
        """[users, dim] and [items, dim], whose dot products rank items."""
        raise InputError(f"The {self.name} model has no vectors. Train spectramb to get some.")

    # As a source of the hybrid model

    def as_source(self) -> Model[Any]:
        """What answers for this model, as it now stands, inside the hybrid model."""
        return self

    def candidates(self, context: Context, constraints: Constraints) -> Scores | None:
        """Scores that include its best items within the constraints; None if it adds none."""
        return self.score(replace(context, constraints=constraints, caps=None))

    @property
    def feature_names(self) -> Sequence[str]:
        """A saved ranker is refused if these change, so rename a feature whose meaning does."""
        return ("score",)

    def features(self, context: Context, candidates: ItemLists, out: Floats) -> None:
        """Fill `out`, [features, candidates], which starts as zeros."""
        scores = self.score(context)
        if isinstance(scores, ScoredLists):
            out[0] = scores_of(candidates, scores, context.marks)
        else:
            out[0] = scores[candidates.row, candidates.item]
        np.arcsinh(1000 * out, out=out)


def first_reasons(
    sources: Sequence[Model[Any]], context: Context, lists: ItemLists
) -> list[str | None]:
    """For each entry, the reason of the first source that has one."""
    said = zip(*(source.reasons(context, lists) for source in sources), strict=True)
    return [next(filter(None, reasons), None) for reasons in said]
