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
_QUIET_SECONDS = 0.003  # a batch that lingers starts once no item has come for this long,
_LINGER_SECONDS = 0.025  # or once its first has waited this long


class Batcher(Generic[_Item, _Answer]):
    """A queue that handles concurrent requests' items in batches.

    A batch is all that came while the one before it ran.

    `handle` runs in a thread, and gives an answer or an error for each item. With `linger`, a
    batch also waits briefly for more items, but only while items overlap. A lone sender never
    waits.
    """

    def __init__(
        self,
        handle: Callable[[list[_Item]], Sequence[_Answer | Exception]],
        *,
        linger: bool = False,
    ) -> None:
        self._handle, self._linger = handle, linger
        self._items_overlap = False
        self._first_at = self._latest_at = 0.0  # when the waiting items came
        self._waiting: list[tuple[_Item, asyncio.Future[_Answer]]] = []
        self._running: list[asyncio.Future[Sequence[_Answer | Exception]]] = []
        self._pause: asyncio.TimerHandle | None = None  # no batch starts while this is set
        self._threads = ThreadPoolExecutor(_MOST_RUNNING)

    async def submit(self, item: _Item) -> _Answer:
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[_Answer] = loop.create_future()
        self._waiting.append((item, answer))
        self._latest_at = loop.time()
        if len(self._waiting) == 1:
            self._first_at = self._latest_at
            self._items_overlap |= bool(self._running)
            loop.call_soon(self._start)  # after the other requests that are ready now
        return await answer

    def _start(self) -> None:
        if not self._waiting or self._pause or len(self._running) >= _MOST_RUNNING:
            return
        loop = asyncio.get_running_loop()
        if (seconds := self._lingers_until() - loop.time()) >= 0.001:  # timers are no finer
            self._pause = loop.call_later(seconds, self._let_the_next_start)
            return
        self._items_overlap = len(self._waiting) > 1
        items, answers = zip(*self._waiting[:_MOST_ITEMS], strict=True)
        del self._waiting[:_MOST_ITEMS]
        batch = loop.run_in_executor(self._threads, self._handle, list(items))
        self._running.append(batch)
        self._pause = loop.call_later(_PATIENCE_SECONDS, self._let_the_next_start)
        batch.add_done_callback(partial(self._finish, answers, self._pause))

    def _lingers_until(self) -> float:
        if self._linger and self._items_overlap and len(self._waiting) < _MOST_ITEMS:
            return min(self._latest_at + _QUIET_SECONDS, self._first_at + _LINGER_SECONDS)
        return 0.0

    def _let_the_next_start(self) -> None:
        self._pause = None
        self._start()

    def _finish(
        self,
        answers: Sequence[asyncio.Future[_Answer]],
        pause: asyncio.TimerHandle,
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
        pause.cancel()
        if self._pause is pause:
            self._pause = None
        self._start()
