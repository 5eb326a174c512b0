"""The one place that builds engines, clients and units of work."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TypeVar

from redis import Redis
from sqlalchemy import Engine

from probewise.broker.clients import redis_client
from probewise.broker.tasks import TaskQueue
from probewise.cases.history.chain import SYSTEM
from probewise.config.settings import Settings
from probewise.intake.first_units import UnitsNotLoadedError
from probewise.store.access import ALL_PROBLEMS, Caller
from probewise.store.backlog import Backlog
from probewise.store.catalog import Catalog
from probewise.store.connection import database
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms import units

_Answer = TypeVar("_Answer")
THE_SERVICE = Caller(SYSTEM, ALL_PROBLEMS)
"""The caller of what the service does by itself."""


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.catalog = Catalog(settings.model_cache_bytes)
        self.engine: Engine = database.connect(settings.required("database_url"))
        self._reading = self.engine.execution_options(isolation_level="AUTOCOMMIT")
        self.redis: Redis = redis_client(settings.required("redis_url"))
        self._backlog = Backlog(settings.max_backlog)

    @cached_property
    def tasks(self) -> TaskQueue:
        return TaskQueue(self.redis, self.settings.required("redis_url"))

    @contextmanager
    def read(self, caller: Caller) -> Iterator[UnitOfWork]:
        """Open a unit of work for a use case that writes nothing.

        There is no transaction. That saves two round trips, and the rollback, at which psycopg
        would forget the connection's prepared statements.
        """
        with self._reading.connect() as connection:
            yield UnitOfWork(connection, self.catalog, caller, self.settings)

    def write(self, caller: Caller, action: Callable[[UnitOfWork], _Answer]) -> _Answer:
        """Run `action` in a transaction, and commit unless it raises. It may be run twice."""
        try:
            return self._write_once(caller, action)
        except UnitsNotLoadedError:
            units.load_registry()
            return self._write_once(caller, action)

    def _write_once(self, caller: Caller, action: Callable[[UnitOfWork], _Answer]) -> _Answer:
        # What the service has accepted already, such as the stream, cannot be sent back.
        backlog = None if caller is THE_SERVICE else self._backlog
        with self.engine.begin() as connection:
            return action(UnitOfWork(connection, self.catalog, caller, self.settings, backlog))
