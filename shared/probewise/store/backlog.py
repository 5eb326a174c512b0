"""Refuses new work for a problem whose inbox is too deep."""

from threading import Lock

from cachetools import TTLCache, cached
from sqlalchemy import Connection

from probewise.errors import OverloadedError
from probewise.store import inbox
from probewise.wording import quoted

_COUNT_HOLDS_SECONDS = 0.25


class Backlog:
    def __init__(self, most: int) -> None:
        self._most = most
        self._depth = cached(
            TTLCache(1024, _COUNT_HOLDS_SECONDS), lambda _, problem, most: problem, Lock()
        )(inbox.depth)

    def check(self, connection: Connection, problem: str) -> None:
        if self._depth(connection, problem, self._most) >= self._most:
            raise OverloadedError(
                f"{self._most:,} inputs for {quoted(problem)} are waiting for a worker "
                "(PROBEWISE_MAX_BACKLOG); send this again shortly"
            )
