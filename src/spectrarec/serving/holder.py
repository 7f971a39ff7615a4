"""The model being served, and its replacement when the folder changes."""

import asyncio
import gc
import logging
from pathlib import Path
from typing import Any

import numpy as np

from spectrarec.errors import SpectrarecError
from spectrarec.memory import release_memory
from spectrarec.models.base import Recommender
from spectrarec.models.registry import load
from spectrarec.pipeline.request import LAST_EVENT
from spectrarec.serving.answers import answer_all, answer_similar
from spectrarec.serving.metrics import MODEL_LOADS
from spectrarec.serving.schemas import Event, RecommendBody, RerankBody, SimilarQuery, TogetherBody
from spectrarec.serving.sharing import shared, sweep
from spectrarec.storage.saved import read_log

logger = logging.getLogger("uvicorn.error")
_SECONDS_BETWEEN_LOOKS = 0.2


class ModelHolder:
    """A request reads `model` once, so no answer mixes two models."""

    def __init__(self, folder: Path, device: str, copies: Path | None = None) -> None:
        """`copies` is a folder through which a service's workers share their model."""
        self.folder, self.device, self.copies = folder, device, copies
        self._seen = self._signature()
        self.model = self._load_warm()
        _sweep_and_freeze()

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            await asyncio.to_thread(self.refresh)

    def refresh(self) -> None:
        """Switch to the folder's model, if it has changed and is whole."""
        if self.copies:
            sweep(self.copies)
        signature = self._signature()
        if signature == self._seen:
            return
        self._seen = signature
        try:
            self._drop_what_sold_out()
            self.model = self._load_warm()
        except Exception as error:  # whatever is wrong with the new model, the old one serves on
            expected = isinstance(error, SpectrarecError | OSError)
            logger.error("Keeping the current model. %s", error, exc_info=not expected)
            MODEL_LOADS.labels("failed").inc()
        else:
            logger.info(
                "Now serving the model of %s.", self.model.updated_at or self.model.trained_at
            )
            MODEL_LOADS.labels("ok").inc()
            _sweep_and_freeze()

    def _drop_what_sold_out(self) -> None:
        """A large model takes seconds to load and warm, and its catalogue far less."""
        if (served := self.model.log.catalogue) is None:
            return
        _, log = read_log(self.folder, mapped=False)
        if log.catalogue is not None:
            gone = served.ids.find(log.items.take(np.flatnonzero(~log.catalogue.in_stock)))
            served.sell_out(gone[gone >= 0])

    def _signature(self) -> object:
        """Of every file, so that a folder copied in any order is tried again until it is whole."""
        try:
            files = [path for path in self.folder.iterdir() if not path.name.startswith(".")]
            stats = {path.name: path.stat() for path in sorted(files)}
            return {name: (s.st_ino, s.st_size, s.st_mtime_ns) for name, s in stats.items()}
        except OSError:
            return None

    def _load_warm(self) -> Recommender[Any]:
        def loaded() -> Recommender[Any]:
            return _warmed(load(self.folder, self.device, mapped=False))

        return _warmed(shared(self.copies, self._seen, loaded)) if self.copies else loaded()


def _warmed(model: Recommender[Any]) -> Recommender[Any]:
    """First requests compile loops and fill caches, so they are ours and not a visitor's."""
    log = model.log
    user, item = log.users.first, log.items.first
    event = Event.model_construct(item_id=item, behavior=log.behaviors[0])
    bodies = [
        RecommendBody.model_construct(user_id=user, explain=True),
        RecommendBody.model_construct(user_id=user, at=LAST_EVENT, deny=[item]),
        RecommendBody.model_construct(user_id=user, at=0),
        RecommendBody.model_construct(events=[event]),
        RecommendBody(),
        TogetherBody.model_construct(user_id=user, items=[item], explain=True),
        RerankBody.model_construct(user_id=user, items=[item]),
    ]
    roles = log.catalogue.roles if log.catalogue else {}
    for role in roles.keys() & {"category", "brand", "price"}:
        rules: dict[str, Any] = {"where": f"{role}=0", "max_per": {role: 1}, "show": role}
        bodies.append(RecommendBody.model_construct(user_id=user, **rules))
    answer_all(model, bodies)
    answer_similar(model, item, SimilarQuery())
    return model


def _sweep_and_freeze() -> None:
    """Free an old model. Then keep the collector off what is left: a full pass stalls requests."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()
    release_memory()
