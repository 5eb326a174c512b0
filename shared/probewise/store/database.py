"""Connections, locks, and the way that many rows travel in one statement."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from enum import IntEnum
from threading import Event, Thread
from typing import Any

import psycopg
from pydantic_core import to_json
from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Engine,
    Row,
    Select,
    Table,
    any_,
    bindparam,
    create_engine,
    exc,
    func,
    make_url,
    select,
)
from sqlalchemy.dialects.postgresql import ARRAY

from probewise.errors import InputError

Record = Row[*tuple[Any, ...]]
Query = Select[*tuple[Any, ...]]
Rows = Sequence[Mapping[str, Any]]
OUTAGES = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError, psycopg.OperationalError)
"""Errors after which the same work will succeed once the database is back."""

# A process that freezes or loses its network inside a transaction must give up its locks soon.
_SESSION = (
    "-c idle_in_transaction_session_timeout=6s -c tcp_user_timeout=6s -c jit=off -c timezone=UTC"
)
LIVENESS: dict[str, Any] = {
    "connect_timeout": 3,
    "tcp_user_timeout": 5000,
    "keepalives_idle": 2,
    "keepalives_interval": 1,
    "keepalives_count": 3,
}


_GATHERED = "gathered writes"


class Lock(IntEnum):
    """Advisory locks, each held until its transaction ends."""

    MIGRATION = 0x7077_0001
    ADMINISTRATION = 0x7077_0002
    PUBLISHING = 0x7077_0003
    SWEEPING = 0x7077_0004
    SEALING = 0x7077_0005


def parse_url(url: str) -> URL:
    try:
        parsed = make_url(url)
    except (exc.ArgumentError, ValueError):
        parsed = None
    if parsed is None or parsed.get_backend_name() not in ("postgresql", "postgres"):
        raise InputError(
            "must look like postgresql://USER:PASSWORD@HOST/DATABASE",
            field="PROBEWISE_DATABASE_URL",
        )
    return parsed


def connect(url: str, *, pool_size: int = 10) -> Engine:
    """An engine, which connects on first use."""
    parsed = parse_url(url).set(drivername="postgresql+psycopg")
    arguments = {**LIVENESS, "options": _SESSION, "client_encoding": "utf8"}
    return create_engine(
        parsed,
        pool_size=pool_size,
        max_overflow=0,
        pool_timeout=10,
        hide_parameters=True,
        connect_args={key: value for key, value in arguments.items() if key not in parsed.query},
    )


def is_outage(error: BaseException) -> bool:
    return isinstance(error, OUTAGES) or getattr(error, "connection_invalidated", False)


def lacks_schema(error: BaseException) -> bool:
    return isinstance(getattr(error, "orig", None), psycopg.errors.UndefinedTable)


def lock(connection: Connection, which: Lock) -> None:
    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({which:d})")


def try_lock(connection: Connection, which: Lock) -> bool:
    return bool(connection.scalar(select(func.pg_try_advisory_xact_lock(int(which)))))


def now(connection: Connection) -> datetime:
    """The database's clock, which all hosts share."""
    moment: datetime = connection.execute(select(func.clock_timestamp())).scalar_one()
    return moment


def be_patient(connection: Connection) -> None:
    """Let this transaction pause between statements, as an export does while it writes."""
    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")


@contextmanager
def kept_alive(connection: Connection, every_seconds: float = 2) -> Iterator[None]:
    """For a block that computes, and leaves the connection alone. A slow model must not be taken
    for a frozen process, whose transaction is ended; if the process freezes, so does this."""
    done, driver = Event(), connection.connection.driver_connection

    def ping() -> None:
        with suppress(psycopg.Error):  # the block's next statement will say so
            while driver and not done.wait(every_seconds):
                driver.execute("SELECT")

    thread = Thread(target=ping, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def rows_as(table: Table) -> str:
    """SQL for the parameter `rows`, read as rows of `table`."""
    return f"json_populate_recordset(NULL::{table.name}, %(rows)s::json)"


def execute_with_rows(connection: Connection, sql: str, rows: Rows) -> list[Any]:
    """Run `sql` once for all of `rows`. One JSON parameter is far cheaper than many small ones."""
    if not rows:
        return []
    if _GATHERED in connection.info and "RETURNING" not in sql:
        connection.info[_GATHERED].append((sql, rows))
        return []
    result = connection.exec_driver_sql(sql, {"rows": to_json(rows).decode()})
    return list(result) if result.returns_rows else []


@contextmanager
def together(connection: Connection) -> Iterator[None]:
    """Send the block's writes of rows as one statement, since round trips are most of an idle
    step's time. They must not depend on each other, and nothing in the block sees them."""
    gathered: list[tuple[str, Rows]] = []
    connection.info[_GATHERED] = gathered
    try:
        yield
    finally:
        del connection.info[_GATHERED]
    if gathered:
        parts = [
            f"w{n} AS ({sql.replace('%(rows)s', '%s')})" for n, (sql, _) in enumerate(gathered)
        ]
        # A part that only selects runs only if its rows are asked for.
        asked = [
            f"(SELECT count(*) FROM w{n})"
            for n, (sql, _) in enumerate(gathered)
            if sql.startswith("SELECT")
        ]
        parameters = tuple(to_json(rows).decode() for _, rows in gathered)
        connection.exec_driver_sql(f"WITH {', '.join(parts)} SELECT {', '.join(asked)}", parameters)


def insert_rows(connection: Connection, table: Table, rows: Rows, then: str = "") -> list[Any]:
    """Insert `rows`, in order. `then` holds ON CONFLICT and RETURNING clauses."""
    columns = ", ".join(rows[0]) if rows else ""
    sql = f"INSERT INTO {table.name} ({columns}) SELECT {columns} FROM {rows_as(table)} {then}"
    return execute_with_rows(connection, sql, rows)


def among(column: ColumnElement[Any], values: Collection[Any]) -> ColumnElement[bool]:
    """`column IN values`, as the one parameter `among`: the statement suits any number."""
    return column == any_(bindparam("among", list(values), ARRAY(column.type)))
