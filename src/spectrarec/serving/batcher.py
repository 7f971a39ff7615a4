"""Scoring the requests that arrive together in one call.

A lone request waits for nothing. Under load, the fixed cost of a call is shared.
"""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from spectrarec.serving.answers import answer_all
from spectrarec.serving.holder import ModelHolder
from spectrarec.serving.metrics import record_lists
from spectrarec.serving.schemas import RecommendBody, RerankBody

# A batch ends at this many items asked for or sent, so that no other route waits long for it.
_BATCH_ITEMS = 1000


class Batcher:
    def __init__(self, holder: ModelHolder) -> None:
        self._holder, self._thread = holder, ThreadPoolExecutor(1, "scoring")
        self._waiting: deque[tuple[RecommendBody, asyncio.Future[Any]]] = deque()
        self._draining: asyncio.Task[None] | None = None

    async def answer(self, body: RecommendBody) -> dict[str, Any]:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((body, future))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        response: dict[str, Any] = await future
        return response

    async def call[Result](self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Run slow work off the event loop."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    def close(self) -> None:
        self._thread.shutdown()

    async def _drain(self) -> None:
        while self._waiting:
            bodies, futures = self._next_batch()
            model = self._holder.model
            responses: list[Any]
            tally: Counter[str] = Counter()
            try:
                if model.answers_with_torch:
                    responses = await self.call(answer_all, model, bodies, tally)
                else:  # quicker than handing it to a thread and back
                    responses = answer_all(model, bodies, tally)
            except Exception as error:
                responses = [error] * len(bodies)
            record_lists(tally)
            for future, response in zip(futures, responses, strict=True):
                if future.done():  # its client went away
                    continue
                if isinstance(response, Exception):
                    future.set_exception(response)
                else:
                    future.set_result(response)
            if self._waiting:
                await asyncio.sleep(0)

    def _next_batch(self) -> tuple[list[RecommendBody], list[asyncio.Future[Any]]]:
        bodies, futures, items = [], [], 0
        while self._waiting and items < _BATCH_ITEMS:
            body, future = self._waiting.popleft()
            bodies.append(body)
            futures.append(future)
            items += (
                (len(body.items) if isinstance(body, RerankBody) else body.k)
                + len(body.events or ())
                + len(body.allow or ()) // 100
                + len(body.deny or ()) // 100
            )
        return bodies, futures
