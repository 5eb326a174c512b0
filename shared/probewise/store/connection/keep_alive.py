"""Keeps a transaction open while its process computes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Lock, Thread
from typing import Any

import psycopg
from sqlalchemy import Connection


class KeepAlive:
    """A context that keeps a transaction from falling silent.

    PostgreSQL ends a silent transaction, so that a frozen process gives up its locks. A slow model
    must not be taken for one, so a thread makes noise. It serves one block at a time.
    """

    def __init__(self, every_seconds: float = 2) -> None:
        self._every_seconds, self._lock = every_seconds, Lock()
        self._driver: psycopg.Connection[Any] | None = None
        self._deadline = 0.0
        Thread(target=self._ping, name="keep-alive", daemon=True).start()

    @contextmanager
    def during(self, connection: Connection, most_seconds: float) -> Iterator[None]:
        self._deadline = time.monotonic() + most_seconds
        self._driver = connection.connection.driver_connection
        try:
            yield
        finally:
            with self._lock:
                self._driver = None

    def _ping(self) -> None:
        while True:
            time.sleep(self._every_seconds)
            with self._lock, suppress(psycopg.Error):  # the block's next statement will say so
                if self._driver and time.monotonic() < self._deadline:
                    self._driver.execute("SELECT")
