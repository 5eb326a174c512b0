"""Lets requests that arrive together share one hop to a thread, and its round trips."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Generic, TypeVar

_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")
_MOST_ITEMS = 200
_MOST_RUNNING = 3
_PATIENCE_SECONDS = 0.1  # then a batch is taken to be stuck on a lock, and the next one starts


class Batcher(Generic[_Item, _Answer]):
    """An item never waits for company: a batch is all that came while the one before it ran.

    `handle` runs in a thread, and gives an answer or an error for each item.
    """

    def __init__(self, handle: Callable[[list[_Item]], Sequence[_Answer | Exception]]) -> None:
        self._handle = handle
        self._waiting: list[tuple[_Item, asyncio.Future[_Answer]]] = []
        self._running: list[asyncio.Future[Sequence[_Answer | Exception]]] = []
        self._patience: asyncio.TimerHandle | None = None  # while the latest batch is young
        self._threads = ThreadPoolExecutor(_MOST_RUNNING)

    async def submit(self, item: _Item) -> _Answer:
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[_Answer] = loop.create_future()
        self._waiting.append((item, answer))
        if len(self._waiting) == 1:
            loop.call_soon(self._start)  # after the other requests that are ready now
        return await answer

    def _start(self) -> None:
        if not self._waiting or self._patience or len(self._running) >= _MOST_RUNNING:
            return
        loop = asyncio.get_running_loop()
        items, answers = zip(*self._waiting[:_MOST_ITEMS], strict=True)
        del self._waiting[:_MOST_ITEMS]
        batch = loop.run_in_executor(self._threads, self._handle, list(items))
        self._running.append(batch)
        self._patience = loop.call_later(_PATIENCE_SECONDS, self._let_the_next_start)
        batch.add_done_callback(partial(self._finish, answers, self._patience))

    def _let_the_next_start(self) -> None:
        self._patience = None
        self._start()

    def _finish(
        self,
        answers: Sequence[asyncio.Future[_Answer]],
        patience: asyncio.TimerHandle,
        batch: asyncio.Future[Sequence[_Answer | Exception]],
    ) -> None:
        self._running.remove(batch)
        failure = batch.exception()
        outcomes = [failure] * len(answers) if failure else batch.result()
        for answer, outcome in zip(answers, outcomes, strict=True):
            if answer.cancelled():
                continue
            if isinstance(outcome, BaseException):
                answer.set_exception(outcome)
            else:
                answer.set_result(outcome)
        patience.cancel()
        if self._patience is patience:
            self._patience = None
        self._start()
