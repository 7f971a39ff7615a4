"""Ordering given items. Each comes back once, unless a filter that was asked for removes it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from spectrarec.arrays import Floats, Ints
from spectrarec.data.events import EventLog
from spectrarec.data.ids import id_text
from spectrarec.pipeline.answer import ORIGINS
from spectrarec.pipeline.filters import passes_without_cells
from spectrarec.pipeline.lists import ItemLists
from spectrarec.pipeline.request import Request, as_list, as_texts, checked_count

UNKNOWN_REASON = "unknown to the model"


class Reranked(NamedTuple):
    item: Ints  # positions; -1 for each of the `unknown` at the end
    score: Floats
    origin: Ints  # positions in ORIGINS
    unknown: list[str]
    removed: list[str]


@dataclass(frozen=True, eq=False)
class Reranking:
    """One row's request, and what is needed to complete its answer."""

    log: EventLog
    request: Request
    known: Ints
    unknown: dict[str, bool]  # whether the filters let each through
    k: int | None

    @classmethod
    def of(
        cls, log: EventLog, user: Ints, items: Iterable[Any], k: int | None, **options: Any
    ) -> Self:
        """The options are those of `Request.of`, but by default nothing is left out."""
        ids = [*items]
        found = log.items.find(ids).tolist()
        known = np.array([n for n in dict.fromkeys(found) if n >= 0], np.int32)
        if options.get("exclude_seen") is None:
            options["exclude_seen"] = ()
        options["include_out_of_stock"] = True
        request = Request.of(log, user, max(len(known), 1), **options)
        allowed = np.zeros((1, len(log.items)), bool)
        allowed[0, known] = request.allowed[0, known] if len(request.allowed) else True
        request.allowed, request.filter[0], request.given = allowed, 0, ItemLists.one(known)
        strangers = [id_text(ids[n]) for n, position in enumerate(found) if position < 0]
        unknown = _passing(log, strangers, options) if strangers else {}
        return cls(log, request, known, unknown, k if k is None else checked_count(k))

    def result(self, item: Ints, score: Floats, fallback: Any) -> Reranked:
        """From the entries of the request's answer."""
        log, origin, removed = self.log, fallback.astype(np.int8), []
        if log.catalogue is not None and len(log.catalogue.listable):
            origin[~log.catalogue.in_stock[item]] = ORIGINS.index("out-of-stock")
        if len(item) < len(self.known):
            removed = [log.items.text[n] for n in self.known[~np.isin(self.known, item)]]
        removed += [name for name, passes in self.unknown.items() if not passes]
        if unknown := [name for name, passes in self.unknown.items() if passes]:
            count, lowest = len(unknown), score[-1] - 1 if len(score) else 0
            item = np.append(item, np.full(count, -1, np.int32))
            score = np.append(score, np.full(count, lowest, np.float32))
            origin = np.append(origin, np.full(count, ORIGINS.index("unknown"), np.int8))
        kept = slice(self.k)
        unknown = unknown[: np.count_nonzero(item[kept] < 0)]
        return Reranked(item[kept], score[kept], origin[kept], unknown, removed)


def _passing(log: EventLog, strangers: list[str], options: dict[str, Any]) -> dict[str, bool]:
    allow, deny = (
        None if options.get(name) is None else {*map(id_text, as_list(options[name]))}
        for name in ("allow", "deny")
    )
    meets = passes_without_cells(log, as_texts(options.get("where")))
    return {
        name: meets and (allow is None or name in allow) and name not in (deny or ())
        for name in strangers
    }
