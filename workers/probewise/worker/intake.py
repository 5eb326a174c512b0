"""Moves entries from the results stream to the inbox."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import structlog
from redis import ResponseError
from redis.exceptions import LockError

from probewise.bootstrap import THE_SERVICE, Services
from probewise.broker import RESULTS
from probewise.errors import InputError
from probewise.intake.holding import HeldListFullError
from probewise.intake.stream import Entry, take_entries, turn_away
from probewise.store.connection import database

_log = structlog.get_logger(__name__)
GROUP = "probewise"
_CONSUMER = "intake"
_BATCH = 500
_LEASE_SECONDS = 3
_BLOCK_MS = 500
_READ_LATELY = "probewise:intake:read"


def is_stream_read(services: Services) -> bool:
    """Tell whether the stream has been read lately, by whichever worker has the lease."""
    return bool(services.redis.exists(_READ_LATELY))


class StreamReader:
    """The reader of the stream of results.

    One worker at a time reads, under a lease, so that the inbox keeps the stream's order.

    All read under one consumer name: whoever holds the lease finds what a dead reader left.
    """

    def __init__(self, services: Services) -> None:
        self._services, self._redis = services, services.redis
        self._lease = self._redis.lock(
            "probewise:intake", timeout=_LEASE_SECONDS, thread_local=False
        )

    def read(self) -> None:
        """Take in one batch, or wait a moment for one."""
        if not self._hold_lease():
            time.sleep(_BLOCK_MS / 1000)
            return
        entries = self._next_entries()
        if entries:
            self.handle(entries)
        self._redis.set(_READ_LATELY, 1, ex=math.ceil(self._services.settings.stall_seconds))

    def handle(self, entries: Sequence[Entry]) -> None:
        self._commit(entries)
        self._services.tasks.wake_workers_now()
        self._acknowledge(entries)

    def _hold_lease(self) -> bool:
        try:
            return bool(self._lease.reacquire())
        except LockError:
            return bool(self._lease.acquire(blocking=False))

    def _next_entries(self) -> list[Entry]:
        try:
            return self._read("0", None) or self._read(">", _BLOCK_MS)
        except ResponseError as error:
            if "NOGROUP" not in str(error) and "UNBLOCKED" not in str(error):
                raise
        with suppress(ResponseError):  # another worker has just made it
            self._redis.xgroup_create(RESULTS, GROUP, id="0", mkstream=True)
        return []

    def _read(self, start: str, block: int | None) -> list[Entry]:
        streams: Any = self._redis.xreadgroup(GROUP, _CONSUMER, {RESULTS: start}, _BATCH, block)
        return [(id, fields or {}) for _, entries in streams or () for id, fields in entries]

    def _commit(self, entries: Sequence[Entry], refusal: InputError | None = None) -> None:
        """Take the entries in, and commit.

        An entry that breaks intake itself is found by halving, and held like any other.
        """
        try:
            self._services.write(THE_SERVICE, lambda work: take_entries(work, entries, refusal))
        except HeldListFullError as full:
            refuse = partial(turn_away, entries=entries, full=full)
            self._commit(self._services.write(THE_SERVICE, refuse), refusal)
        except Exception as error:
            if database.is_outage(error) or refusal:
                raise
            if len(entries) == 1:
                _log.exception("a stream entry broke intake", entry=entries[0][0].decode())
                self._commit(entries, InputError(f"intake failed with {type(error).__name__}"))
            else:
                self._commit(entries[: len(entries) // 2])
                self._commit(entries[len(entries) // 2 :])

    def _acknowledge(self, entries: Sequence[Entry]) -> None:
        """Acknowledge the entries, and trim the stream.

        Entries are read in order, so all before the last are in the inbox and can be trimmed.
        """
        pipeline = self._redis.pipeline(transaction=False)
        pipeline.xack(RESULTS, GROUP, *(id for id, _ in entries))
        pipeline.xtrim(RESULTS, minid=entries[-1][0])
        pipeline.execute()
