"""With this folder on its path, a process runs the prepared statements through SQLAlchemy."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Executable

from probewise.store.connection import prepared


class _Unprepared(prepared.Prepared):
    def __init__(self, statement: Executable) -> None:
        self._statement = statement

    def rows(self, connection: Connection, **given: object) -> list[Any]:
        return list(connection.execute(self._statement, given))


def _execute(connection: Connection, text: str, parameters: Sequence[object]) -> Any:
    return connection.exec_driver_sql(text, tuple(parameters))


prepared.Prepared, prepared.execute = _Unprepared, _execute
