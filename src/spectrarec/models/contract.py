"""What a model's author writes. `Recommender` builds the user's interface on top of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, TypeVar, cast

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from spectrarec.arrays import Floats, Ints, rows_of
from spectrarec.data.events import EventLog
from spectrarec.errors import InputError
from spectrarec.evaluation.heldout import HeldOut
from spectrarec.options import Options
from spectrarec.ranking.pairs import Pairs, Shortlist
from spectrarec.ranking.query import Query
from spectrarec.ranking.topk import Scores
from spectrarec.training.run import Epoch, Run

Config = TypeVar("Config", bound=Options)


class Model(ABC, Generic[Config]):
    """A model only scores. Ids, filters, ties and fallbacks belong to the ranking path."""

    name: ClassVar[str]
    options_type: ClassVar[type[Options]] = Options
    needs_time: ClassVar[bool] = False

    def __init__(self, **options: Any) -> None:
        self.options = cast(Config, self.options_type.parse(options))
        self.device = torch.device("cpu")
        self.curve: list[Epoch] = []
        self.validation: dict[str, Any] = {}
        self._log: EventLog | None = None

    @property
    def log(self) -> EventLog:
        """The events that the model has learned from."""
        if self._log is None:
            raise InputError(f"This {self.name} model is not trained yet. Call fit first.")
        return self._log

    @abstractmethod
    def score(self, query: Query) -> Scores:
        """Higher is better. A row's scores must not depend on the other rows."""

    def cells(self, query: Query) -> Ints:
        """Roughly how many numbers scoring each row holds at once; it sizes the blocks."""
        return np.full(len(query), min(len(self.log.items), 50_000))

    def require_usable(self, log: EventLog) -> None:
        if self.needs_time and not log.timed:
            raise InputError(
                f"The {self.name} model reads events in order, and this log has no timestamps. "
                "Name the time column with --time-column, or, if the rows are in the order that "
                "they happened, use --row-order (in Python, row_order=True in read_events)."
            )

    def observe(self, log: EventLog) -> None:
        """Take in a log with the same positions, doing all that needs no gradient descent."""
        self._log = log

    def learn(self, log: EventLog, valid: HeldOut | None, run: Run) -> None:
        """Learn from nothing but `log`."""
        self.observe(log)

    def absorb(self, log: EventLog, run: Run) -> None:
        """After `learn` on most of a log, learn from the whole of it."""
        self.observe(log)

    def state(self) -> dict[str, Tensor]:
        """What to save, beside the log and the options."""
        return {}

    def restore(self, log: EventLog, state: Mapping[str, Tensor]) -> None:
        self.observe(log)

    def vectors(self) -> tuple[Tensor, Tensor]:
        """User and item vectors, whose dot products rank items."""
        raise InputError(f"The {self.name} model has no vectors. Train spectramb to get some.")

    def similarity(self, items: Ints) -> Scores:
        """A row per given item. By default, the cosine between items' sets of users."""
        touched = self.log.matrix()
        scale = 1 / np.sqrt(np.maximum(np.bincount(touched.indices, minlength=touched.shape[1]), 1))
        shared = as_shortlist(touched.T.tocsr()[items] @ touched)
        cosine = shared.score * scale[items[shared.row]] * scale[shared.item]
        return Shortlist(shared.row, shared.item, cosine.astype(np.float32))

    def consult(self, query: Query) -> "Opinion":
        """Work out once what the hybrid model will ask about a block of rows."""
        return Opinion(self, query)

    def reasons(self, query: Query, pairs: Pairs) -> list[str | None]:
        """Why each pair is listed, where the model can say something particular and true."""
        return [None] * len(pairs)


class Opinion:
    """A source's view of a block of rows: scores to propose from, and evidence about pairs."""

    def __init__(self, model: Model[Any], query: Query) -> None:
        self.model, self.query = model, query

    def proposals(self, query: Query) -> Scores:
        """`query` holds the same rows, with the filters that candidates must pass."""
        return self.model.score(query)

    def evidence(self, pairs: Pairs) -> list[Floats]:
        """Features for the ranker, each with a value per pair."""
        scores = self.model.score(self.query)
        if isinstance(scores, Tensor):
            values = scores.cpu().numpy()[pairs.row, pairs.item]
        else:
            values = np.zeros(len(pairs) + 1, np.float32)
            values[pairs.find(scores.row, scores.item)] = scores.score
        return [np.arcsinh(1000 * values[: len(pairs)])]


def as_shortlist(scores: csr_array) -> Shortlist:
    return Shortlist(rows_of(np.diff(scores.indptr)), scores.indices, scores.data)
