"""Wakes long polls. One database connection listens for all of them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import structlog
from starlette.concurrency import run_in_threadpool

from probewise.api.call import Call
from probewise.store.database import OUTAGES
from probewise.store.notifications import handled_cases
from probewise.store.rows import StoredCase
from probewise.usecases import cases

_log = structlog.get_logger(__name__)


class Waiters:
    def __init__(self) -> None:
        self._by_case: dict[str, set[asyncio.Event]] = defaultdict(set)
        self.draining = False

    @contextmanager
    def watching(self, case_id: str) -> Iterator[asyncio.Event]:
        """An event that is set when the case may have changed. Watch first, then read the case."""
        woken = asyncio.Event()
        self._by_case[case_id].add(woken)
        try:
            yield woken
        finally:
            self._by_case[case_id].discard(woken)
            if not self._by_case[case_id]:
                del self._by_case[case_id]

    def drain(self) -> None:
        """Answer every long poll now, since the server is stopping."""
        self.draining = True
        self._wake(self._by_case)

    async def listen(self, database_url: str) -> None:
        while True:
            try:
                async for case_ids in handled_cases(database_url):
                    # On connecting, anything may have been missed.
                    self._wake(self._by_case if case_ids is None else case_ids)
            except OUTAGES as error:
                _log.warning("not listening for cases", cause=str(error).splitlines()[0])
                await asyncio.sleep(0.5)

    def _wake(self, case_ids: Iterable[str]) -> None:
        for case_id in case_ids:
            for woken in self._by_case.get(case_id, ()):
                woken.set()


async def wait_until_decided(call: Call, case_id: str, seconds: float) -> StoredCase:
    """The case, as soon as it is not deciding or the time is up."""

    def read() -> StoredCase:
        with call.read() as work:
            return cases.get_case(work, case_id)

    waiters: Waiters = call.request.app.state.waiters
    deadline = time.monotonic() + seconds
    with waiters.watching(case_id.lower()) as woken:
        while True:
            woken.clear()
            stored = await run_in_threadpool(read)
            left = deadline - time.monotonic()
            if not stored.deciding or left <= 0 or waiters.draining:
                return stored
            with suppress(TimeoutError):
                await asyncio.wait_for(woken.wait(), left)
