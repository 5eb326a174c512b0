"""Writes many rows in one statement. They travel as one JSON parameter, which is far cheaper than
many small ones."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic_core import to_json
from sqlalchemy import Connection, Table

from probewise.store.connection.prepared import execute

Rows = Sequence[Mapping[str, Any]]


class WriteBatch:
    """A batch of writes to several tables, which are sent in one round trip.

    They must not depend on each other: PostgreSQL runs them in no set order, on one snapshot.
    They are sent at the end of a `with` block.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._statements: list[str] = []
        self._parameters: list[str] = []
        self._results: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._statements and failure is None:
            statement = f"WITH {', '.join(self._statements)} SELECT {', '.join(self._results)}"
            execute(self.connection, statement, self._parameters)

    def insert(self, table: Table, rows: Rows, on_conflict: str = "") -> None:
        if rows:
            self.change(f"{_insert_statement(table, rows)} {on_conflict}", rows)

    def change(self, statement: str, rows: Rows) -> None:
        """Add a statement to the batch. It must read `rows` through `rows_of`."""
        if rows:
            self._statements.append(f"write_{len(self._statements)} AS ({statement})")
            self._parameters.append(to_json(rows).decode())

    def notify(self, channel: str, payloads: Sequence[str]) -> None:
        if payloads:
            self._parameters.append(to_json(payloads).decode())
            name = f"notify_{len(self._statements)}"
            self._statements.append(
                f"{name} AS (SELECT pg_notify('{channel}', value) "
                "FROM json_array_elements_text(%s::json))"
            )
            self._results.append(f"(SELECT count(*) FROM {name})")  # or it would not run


def rows_of(table: Table) -> str:
    """Build the SQL that reads a statement's parameter as rows of `table`."""
    return f"json_populate_recordset(NULL::{table.name}, %s::json)"


def insert_returning(
    connection: Connection, table: Table, rows: Rows, column: str, on_conflict: str = ""
) -> list[Any]:
    """Insert at once, in order, and return `column` of the rows that were added."""
    if not rows:
        return []
    statement = f"{_insert_statement(table, rows)} {on_conflict} RETURNING {column}"
    return [value for (value,) in execute(connection, statement, [to_json(rows).decode()])]


def _insert_statement(table: Table, rows: Rows) -> str:
    columns = ", ".join(rows[0])
    return f"INSERT INTO {table.name} ({columns}) SELECT {columns} FROM {rows_of(table)}"
