"""Hands the statements that run at every step straight to psycopg, past SQLAlchemy.

`make bench-prepared` measures what a whole step gains by that. Under a tenth, this should go.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import psycopg
from psycopg.types.string import TextLoader
from sqlalchemy import ClauseElement, Connection, exc
from sqlalchemy.dialects.postgresql.psycopg import dialect

_Row = TypeVar("_Row", bound=NamedTuple)
_DIALECT = dialect()  # type: ignore[no-untyped-call]


class Prepared:
    """A statement that is compiled once. psycopg must know its parameters' and columns' types."""

    def __init__(self, statement: ClauseElement) -> None:
        compiled = statement.compile(dialect=_DIALECT)
        self._text, self._constants = str(compiled), compiled.params

    def rows(self, connection: Connection, **given: object) -> list[Any]:
        return execute(connection, self._text, {**self._constants, **given}).fetchall()

    def all_as(self, shape: type[_Row], connection: Connection, **given: object) -> list[_Row]:
        return list(map(shape._make, self.rows(connection, **given)))


def execute(
    connection: Connection, text: str, parameters: Sequence[object] | Mapping[str, object]
) -> psycopg.Cursor[Any]:
    """Run a statement, failing as SQLAlchemy would. Read the cursor before the next call."""
    cursor: psycopg.Cursor[Any] = connection.info.get("cursor") or _new_cursor(connection)
    if not (cursor.connection.autocommit or connection.in_transaction()):
        connection.begin()  # or SQLAlchemy would see nothing to commit
    try:
        return cursor.execute(text, parameters)
    except psycopg.Error as error:
        if cursor.connection.closed:
            connection.exec_driver_sql("SELECT")  # raises, and has the pool replace all it holds
        if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
            connection.invalidate()  # after a failover, only a new one reaches the primary
        raise exc.DBAPIError.instance(text, None, error, psycopg.Error) from error


def _new_cursor(connection: Connection) -> psycopg.Cursor[Any]:
    driver = connection.connection.driver_connection
    assert driver is not None
    cursor: psycopg.Cursor[Any] = driver.cursor()
    cursor.adapters.register_loader("uuid", TextLoader)
    connection.info["cursor"] = cursor
    return cursor
