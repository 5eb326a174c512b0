"""Wakes long polls. One database connection listens for all of them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Annotated

import structlog
from fastapi import Query
from starlette.concurrency import run_in_threadpool

from probewise.api.batching import Batcher
from probewise.api.call import Call
from probewise.api.shapes import Case
from probewise.bootstrap import Services
from probewise.errors import UnavailableError
from probewise.store.access import ANONYMOUS, Caller
from probewise.store.connection.database import OUTAGES
from probewise.store.connection.notifications import handled_cases
from probewise.store.rows import StoredCase
from probewise.usecases import cases

_log = structlog.get_logger(__name__)
_LONGEST_WAIT = 120
_NOTICES_KEPT = 20_000

Wait = Annotated[
    float,
    Query(
        ge=0,
        allow_inf_nan=False,
        description=f"Seconds to wait while the case is deciding; cut to {_LONGEST_WAIT}.",
    ),
]


class Waiters:
    def __init__(self, services: Services) -> None:
        self._reads = Batcher(partial(_read_cases, services))
        self._by_case: dict[str, set[asyncio.Future[None]]] = defaultdict(set)
        self._handled_at: dict[str, float] = {}
        self._forgotten_at = 0.0  # any case may have been handled until then
        self._is_draining = False

    async def until_decided(
        self, caller: Caller, case_id: str, seconds: float, deciding_at: float | None
    ) -> StoredCase:
        deadline = time.monotonic() + min(seconds, _LONGEST_WAIT)
        while True:
            if deciding_at is not None:
                await self._until_handled(case_id.lower(), deciding_at, deadline)
            deciding_at = time.monotonic()
            stored = await self._reads.submit((caller, case_id))
            if not stored.deciding or time.monotonic() >= deadline or self._is_draining:
                return stored

    async def _until_handled(self, case_id: str, since: float, deadline: float) -> None:
        if self._handled_at.get(case_id, self._forgotten_at) >= since or self._is_draining:
            return
        loop = asyncio.get_running_loop()
        woken: asyncio.Future[None] = loop.create_future()
        timer = loop.call_later(deadline - time.monotonic(), _resolve, woken)
        self._by_case[case_id].add(woken)
        try:
            await woken
        finally:
            timer.cancel()
            self._by_case[case_id].discard(woken)
            if not self._by_case[case_id]:
                del self._by_case[case_id]

    def drain(self) -> None:
        """Answer every long poll now, since the server is stopping."""
        self._is_draining = True
        self._wake(self._by_case)

    async def listen(self, database_url: str) -> None:
        while True:
            try:
                async for case_ids in handled_cases(database_url):
                    self._note(case_ids)
            except OUTAGES as error:
                _log.warning("not listening for cases", cause=str(error).splitlines()[0])
                await asyncio.sleep(0.5)

    def _note(self, case_ids: list[str] | None) -> None:
        """Note that these cases have been handled, and wake those who wait for them.

        None stands for any case: on connecting, anything may have been missed.
        """
        now = time.monotonic()
        if case_ids is None or len(self._handled_at) > _NOTICES_KEPT:
            self._handled_at, self._forgotten_at = {}, now
        self._handled_at |= dict.fromkeys(case_ids or (), now)
        self._wake(self._by_case if case_ids is None else case_ids)

    def _wake(self, case_ids: Iterable[str]) -> None:
        for case_id in case_ids:
            for woken in self._by_case.get(case_id, ()):
                _resolve(woken)


def _resolve(woken: asyncio.Future[None]) -> None:
    if not woken.done():
        woken.set_result(None)


def _read_cases(
    services: Services, wanted: Sequence[tuple[Caller, str]]
) -> Sequence[StoredCase | Exception]:
    with services.read(ANONYMOUS) as work:
        return cases.get_for_each(work, wanted)


async def wait_until_decided(
    call: Call, case_id: str, seconds: float, deciding_at: float | None = None
) -> StoredCase:
    """Return the case, as soon as it is not deciding or the time is up.

    With `deciding_at`, it is not read until a worker has handled it after that moment.
    """
    waiters: Waiters = call.request.app.state.waiters
    stored = await waiters.until_decided(call.key.caller, case_id, seconds, deciding_at)
    return await run_in_threadpool(_read_whole, call, case_id) if stored.case.archived else stored


def _read_whole(call: Call, case_id: str) -> StoredCase:
    with call.read() as work:
        return cases.get_case(work, case_id)


async def case_after(call: Call, case_id: str, seconds: float, *, is_new: bool) -> Case | None:
    """Return the case of a request that has been committed, waiting for its decision.

    `is_new` says that the request has added an input.

    Return None if the database or the archive has gone meanwhile: the input is safe, so the
    answer must be no error.
    """
    try:
        deciding_at = call.began_at if is_new else None
        return Case.of(await wait_until_decided(call, case_id, seconds, deciding_at))
    except (*OUTAGES, UnavailableError):
        return None
