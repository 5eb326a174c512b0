"""Moves entries from the streams of results to the inbox."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import uuid4

import structlog
from redis import ResponseError

from probewise.bootstrap import THE_SERVICE, Services
from probewise.broker import RESULTS, results_of
from probewise.broker.leases import Leases
from probewise.errors import InputError
from probewise.intake.holding import HeldListFullError
from probewise.intake.stream import Entry, take_entries, turn_away
from probewise.store.connection import database
from probewise.usecases import problems

_log = structlog.get_logger(__name__)
GROUP = "probewise"
_CONSUMER = "intake"
_BATCH = 500
_SECONDS_BETWEEN_LISTINGS = 2
_BLOCK_MS = 500
_READ_LATELY = "probewise:intake:read"


def is_stream_read(services: Services) -> bool:
    """Tell whether the stream has been read lately, by whichever worker has the lease."""
    return bool(services.redis.exists(_READ_LATELY))


class StreamReader:
    """A reader of the streams of results: the common one, and each problem's own.

    One worker at a time reads a stream, under a lease, so that the inbox keeps its order.

    All read under one consumer name: whoever holds a lease finds what a dead reader left.
    """

    def __init__(self, services: Services) -> None:
        self._services, self._redis = services, services.redis
        self._leases = Leases(self._redis, uuid4().hex)
        self._streams, self._listed_at = [RESULTS], -math.inf

    def read(self) -> None:
        """Take in a batch from each stream that this worker holds, or wait a moment for one."""
        if not (held := self._leases.renew(self._known_streams())):
            time.sleep(_BLOCK_MS / 1000)
            return
        for number, (stream, entries) in enumerate(self._next_entries(held).items()):
            if not number or stream in self._leases.renew(self._streams):
                self.handle(stream, entries)  # or else its next holder finds them
        if RESULTS in held:
            self._redis.set(_READ_LATELY, 1, ex=math.ceil(self._services.settings.stall_seconds))

    def handle(self, stream: str, entries: Sequence[Entry]) -> None:
        self._commit(entries)
        self._services.tasks.wake_workers_now()
        self._acknowledge(stream, entries)

    def _known_streams(self) -> list[str]:
        if time.monotonic() - self._listed_at > _SECONDS_BETWEEN_LISTINGS:
            with self._services.read(THE_SERVICE) as work:
                names = [each.name for each in problems.list_problems(work)]
            self._streams, self._listed_at = [RESULTS, *map(results_of, names)], time.monotonic()
        return self._streams

    def _next_entries(self, streams: list[str]) -> dict[str, list[Entry]]:
        try:
            return self._read(streams, "0", None) or self._read(streams, ">", _BLOCK_MS)
        except ResponseError as error:
            if "NOGROUP" not in str(error) and "UNBLOCKED" not in str(error):
                raise
        for stream in streams:
            with suppress(ResponseError):  # it has its group
                self._redis.xgroup_create(stream, GROUP, id="0", mkstream=True)
        return {}

    def _read(self, streams: list[str], start: str, block: int | None) -> dict[str, list[Entry]]:
        starts: Any = dict.fromkeys(streams, start)
        found: Any = self._redis.xreadgroup(GROUP, _CONSUMER, starts, _BATCH, block)
        return {
            stream.decode(): [(id, fields or {}) for id, fields in entries]
            for stream, entries in found or ()
            if entries
        }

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

    def _acknowledge(self, stream: str, entries: Sequence[Entry]) -> None:
        """Acknowledge the entries, and trim the stream.

        Entries are read in order, so all before the last are in the inbox and can be trimmed.
        """
        pipeline = self._redis.pipeline(transaction=False)
        pipeline.xack(stream, GROUP, *(id for id, _ in entries))
        pipeline.xtrim(stream, minid=entries[-1][0])
        pipeline.execute()
