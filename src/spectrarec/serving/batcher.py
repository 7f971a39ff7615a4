"""Scoring off the event loop, with the requests that arrive meanwhile gathered into one call.

A lone request waits for nothing. Under load, the fixed cost of a call is shared.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from spectrarec.serving.answers import answer_all
from spectrarec.serving.schemas import Ask
from spectrarec.serving.slot import ModelSlot

Result = TypeVar("Result")
_MOST_AT_ONCE = 128


class Batcher:
    def __init__(self, slot: ModelSlot) -> None:
        self._slot, self._thread = slot, ThreadPoolExecutor(1, "scoring")
        self._waiting: list[tuple[Ask, asyncio.Future[Any]]] = []
        self._draining: asyncio.Task[None] | None = None

    async def answer(self, ask: Ask) -> dict[str, Any]:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((ask, future))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        answer: dict[str, Any] = await future
        return answer

    async def call(self, work: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    def close(self) -> None:
        self._thread.shutdown()

    async def _drain(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:_MOST_AT_ONCE], self._waiting[_MOST_AT_ONCE:]
            answers: list[Any]
            try:
                answers = await self.call(answer_all, self._slot.model, [ask for ask, _ in batch])
            except Exception as error:
                answers = [error] * len(batch)
            for (_, future), answer in zip(batch, answers, strict=True):
                if future.done():  # its client went away
                    continue
                if isinstance(answer, Exception):
                    future.set_exception(answer)
                else:
                    future.set_result(answer)
