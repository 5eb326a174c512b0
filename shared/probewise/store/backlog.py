"""Refuses new work for a problem whose inbox is too deep."""

import math
import time

from sqlalchemy import Connection

from probewise.errors import OverloadedError
from probewise.store import inbox
from probewise.wording import quoted

_COUNT_HOLDS_SECONDS = 0.25


class Backlog:
    def __init__(self, most: int) -> None:
        self._most = most
        self._counted: dict[str, tuple[float, int]] = {}

    def check(self, connection: Connection, problem: str) -> None:
        counted_at, depth = self._counted.get(problem, (-math.inf, 0))
        if time.monotonic() - counted_at > _COUNT_HOLDS_SECONDS:
            depth = inbox.depth(connection, problem, self._most)
            self._counted[problem] = time.monotonic(), depth
        if depth >= self._most:
            raise OverloadedError(
                f"{self._most:,} inputs for {quoted(problem)} are waiting for a worker "
                "(PROBEWISE_MAX_BACKLOG); send this again shortly"
            )
