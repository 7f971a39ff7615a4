"""What stops a nightly training from replacing a good model with a bad one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from spectrarec.arrays import Ints, Mask
from spectrarec.data.events import EventLog
from spectrarec.data.ids import Vocabulary
from spectrarec.data.shards import by_shard
from spectrarec.errors import ModelFolderError
from spectrarec.models.updating import Sizes
from spectrarec.storage.saved import read_log

_LEAST_KEPT = 0.5
_CLEARLY_WORSE = 0.95  # of the best rule's NDCG@10, and by more than chance


@dataclass(frozen=True, eq=False)
class Guard:
    """For the model that a folder holds now."""

    folder: Path
    manifest: Mapping[str, Any]
    log: EventLog

    @classmethod
    def of(cls, folder: Path) -> Self | None:
        """None where there is no whole model to protect."""
        try:
            return cls(folder, *read_log(folder))
        except ModelFolderError:
            return None

    def check_events(self, log: EventLog) -> None:
        if losses := [*self._losses(log)]:
            raise self._refusal(
                f"the new one would have {'; and '.join(losses)}",
                f"To add these events to it, run `spectrarec update {self.folder} FILE`. ",
            )
        if (old := self.log.catalogue) is None:
            return
        if log.catalogue is None:
            raise self._refusal(
                "it has a catalogue, and without one the new model would list what is out of stock",
                "Give --items FILE, or add events with `spectrarec update`. ",
            )
        on_sale = old.described & old.in_stock
        lacking = int((on_sale & ~log.catalogue.aligned(old.ids).described).sum())
        if lacking > (1 - _LEAST_KEPT) * on_sale.sum():
            raise self._refusal(
                f"the new catalogue lacks {lacking:,} of the {on_sale.sum():,} products on sale",
                "Give the whole catalogue, and send parts of it with `spectrarec update`. ",
            )

    def check_quality(self, name: str, validation: Mapping[str, Any]) -> None:
        old = self.manifest
        if (rule := _beaten_by(name, validation)) and not _beaten_by(
            old["model"], old["validation"]
        ):
            ndcg = validation["ndcg@10"]
            raise self._refusal(
                f"the new one is clearly worse than the simple rule {rule} (NDCG@10 "
                f"{ndcg[name]:.4f} beside {ndcg[rule]:.4f}), and the old one was not",
                "Check the export with `spectrarec inspect`, or add events with "
                "`spectrarec update`. ",
            )

    def _losses(self, log: EventLog) -> Iterator[str]:
        old, new = self.log, Sizes.of(log)
        # Updates only add, so a rolling window is also compared with the last training's.
        now = Sizes.of(old)
        then = Sizes(**self.manifest["trained_on"]) if "trained_on" in self.manifest else now
        since = log.time_span[0] if old.timed and log.timed and old.dated else old.time_span[0]
        # Each user's and item's events in the time that both logs cover.
        of_users, of_items = zip(
            *by_shard(replace(old, workers=log.workers), _since, since), strict=True
        )
        active = log.items.select(np.flatnonzero(log.item_events))
        sides = {
            "users": (old.users, log.users, np.concatenate(of_users)),
            "items": (old.items, active, np.sum(of_items, 0)),
        }
        for name in ("events", "users", "items"):
            had, has = min(getattr(now, name), getattr(then, name)), getattr(new, name)
            if has < _LEAST_KEPT * had:
                yield f"{has:,} {name} in place of {getattr(now, name):,}"
            elif name in sides and sides[name][2].any():
                theirs, ours, events = sides[name]
                if (kept := np.average(_known(ours, theirs), weights=events)) < _LEAST_KEPT:
                    yield f"other {name}, without those of {1 - kept:.0%} of the same days' events"

    def _refusal(self, why: str, advice: str) -> ModelFolderError:
        return ModelFolderError(
            f"The model in {self.folder} is kept, because {why}. {advice}"
            "To replace it all the same, add --force."
        )


def _since(shard: EventLog, moment: int) -> tuple[Ints, Ints]:
    history = shard.history
    later = (history.time >= moment) | (not shard.timed)
    return history.count_by_row(later), np.bincount(history.item[later], minlength=len(shard.items))


def _known(ours: Vocabulary, theirs: Vocabulary) -> Mask:
    known: Mask = ours.positions_of(theirs) >= 0
    others = np.flatnonzero(~known)  # they may be aliases now, or be written differently
    known[others] = ours.find(theirs.take(others)) >= 0
    return known


def _beaten_by(name: str, validation: Mapping[str, Any]) -> str | None:
    """The best simple rule, if it is clearly better. Format 1 has figures, but no verdicts."""
    ndcg = validation.get("ndcg@10", {})
    if name not in ndcg:
        return None
    best: str = max(ndcg, key=ndcg.__getitem__)
    is_sure = validation.get("verdicts", {}).get(best, "worse") == "worse"
    return best if is_sure and ndcg[name] < _CLEARLY_WORSE * ndcg[best] else None
