"""Connections, locks and the clock."""

import re
from collections.abc import Collection
from datetime import datetime
from enum import IntEnum
from typing import Any

import psycopg
from psycopg import sql
from sqlalchemy import (
    URL,
    Connection,
    Engine,
    create_engine,
    event,
    exc,
    func,
    make_url,
    select,
)
from sqlalchemy.engine import ExceptionContext

from probewise.errors import InputError
from probewise.store.connection.prepared import execute

OUTAGES = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError, psycopg.OperationalError)
"""Errors after which the same work will succeed once the database is back."""

# A process that freezes or loses its network inside a transaction must give up its locks soon.
# These are set after connecting, since a pooler refuses them as options. The URL's own stand.
_SESSION = """
    SELECT set_config(name, value, false)
    FROM (VALUES ('idle_in_transaction_session_timeout', '6s'), ('tcp_user_timeout', '6s'),
                 ('jit', 'off'), ('TimeZone', 'UTC')) wanted (name, value)
    JOIN pg_settings USING (name) WHERE source <> 'client' OR name = 'TimeZone'
"""
LIVENESS: dict[str, Any] = {
    "connect_timeout": 3,
    "tcp_user_timeout": 5000,
    "keepalives_idle": 2,
    "keepalives_interval": 1,
    "keepalives_count": 3,
}


class Lock(IntEnum):
    """The advisory locks, each of which is held until its transaction ends."""

    MIGRATION = 0x7077_0001
    ADMINISTRATION = 0x7077_0002
    PUBLISHING = 0x7077_0003
    SWEEPING = 0x7077_0004
    SEALING = 0x7077_0005
    CASES = 0x7077_0006
    RESTORING = 0x7077_0007
    PRUNING = 0x7077_0008
    PROBLEMS = 0x7077_0009
    FIRST_UNITS = 0x7077_000A
    SENDERS = 0x7077_000B


_CASE_LOCKS = 1024
_SEVERAL_HOSTS = re.compile(r"(?:://|@)([^/?@]*,[^/?@]*)(?=[/?][^@]*$|$)")


def parse_url(url: str) -> URL:
    try:
        parsed = _with_several_hosts(url) or make_url(url)
    except (exc.ArgumentError, ValueError):
        parsed = None
    if parsed is None or parsed.get_backend_name() not in ("postgresql", "postgres"):
        raise InputError(
            "must look like postgresql://USER:PASSWORD@HOST/DATABASE",
            field="PROBEWISE_DATABASE_URL",
        )
    return parsed


def _with_several_hosts(url: str) -> URL | None:
    """Read libpq's `HOST:PORT,HOST:PORT`, which SQLAlchemy takes only as options.

    Unless the URL says otherwise, the host that is used is the first that takes writes.
    """
    if not (hosts := _SEVERAL_HOSTS.search(url)):
        return None
    each = [make_url(f"postgresql://{host}") for host in hosts[1].split(",")]
    options = {
        "host": ",".join(one.host or "" for one in each),
        "port": ",".join(str(one.port or 5432) for one in each),
        "target_session_attrs": "read-write",
    }
    rest = make_url(url[: hosts.start(1)] + url[hosts.end(1) :])
    return rest.set(query={**options, **rest.query})


def connect(url: str, *, pool_size: int = 10) -> Engine:
    """Create an engine, which connects on first use."""
    parsed = parse_url(url).set(drivername="postgresql+psycopg")
    arguments = {**LIVENESS, "client_encoding": "utf8"}
    engine = create_engine(
        parsed,
        pool_size=pool_size,
        max_overflow=0,
        pool_timeout=10,
        pool_use_lifo=True,  # a few connections do the work, and have their plans at hand
        hide_parameters=True,
        connect_args={key: value for key, value in arguments.items() if key not in parsed.query},
    )
    event.listen(engine, "connect", _set_up_session)
    event.listen(engine, "handle_error", _leave_a_standby)
    return engine


def _leave_a_standby(context: ExceptionContext) -> None:
    """Have the pool connect anew, since only that reaches the new primary after a failover."""
    if isinstance(context.original_exception, psycopg.errors.ReadOnlySqlTransaction):
        context.is_disconnect = True


def _set_up_session(connection: psycopg.Connection[Any], _: object) -> None:
    connection.execute(_SESSION)
    connection.commit()


def why_unwritable(connection: Connection) -> str | None:
    """Say why the database cannot be written to, or return None if it can.

    An update in place succeeds on a full disk, so this has a query spill to a new file.
    """
    if connection.exec_driver_sql("SHOW transaction_read_only").scalar() == "on":
        return "is read-only"
    try:
        with connection.begin_nested() as savepoint:
            connection.exec_driver_sql("SET LOCAL work_mem = '64kB'")
            connection.exec_driver_sql("SELECT count(*) FROM generate_series(1, 20000)")
            savepoint.rollback()
    except exc.OperationalError as error:
        if _state(error).startswith("53"):  # insufficient resources
            return "has no room to write"
        raise
    return None


def _state(error: BaseException) -> str:
    return getattr(getattr(error, "orig", None), "sqlstate", None) or ""


def is_outage(error: BaseException) -> bool:
    if _state(error) == psycopg.errors.ReadOnlySqlTransaction.sqlstate:
        return True  # a standby, or a host's answer to a full disk
    if _state(error).startswith("54"):
        return False  # a limit of PostgreSQL's, which the same work will meet again
    return isinstance(error, OUTAGES) or getattr(error, "connection_invalidated", False)


def is_deadlock(error: BaseException) -> bool:
    """Tell whether an error is a deadlock.

    A deadlock counts as an outage too, since the same work can succeed later.
    """
    return _state(error) == psycopg.errors.DeadlockDetected.sqlstate


def lacks_schema(error: BaseException) -> bool:
    return isinstance(getattr(error, "orig", None), psycopg.errors.UndefinedTable)


def lock(connection: Connection, which: Lock) -> None:
    execute(connection, f"SELECT pg_advisory_xact_lock({which:d})", ())


def try_lock(connection: Connection, which: Lock) -> bool:
    return execute(connection, f"SELECT pg_try_advisory_xact_lock({which:d})", ()).fetchone() == (
        True,
    )


def try_lock_for_problem(connection: Connection, problem: str) -> bool:
    statement = f"SELECT pg_try_advisory_xact_lock({Lock.PROBLEMS:d}, hashtext(%s))"
    return execute(connection, statement, [problem]).fetchone() == (True,)


def lock_for_sender(connection: Connection, actor: str) -> None:
    """Take turns with other transactions that call this for the same sender."""
    execute(connection, f"SELECT pg_advisory_xact_lock({Lock.SENDERS:d}, hashtext(%s))", [actor])


def lock_for_cases(connection: Connection, case_ids: Collection[str]) -> None:
    """Take turns with other transactions that call this for any of these cases.

    Cases share a fixed number of locks, since PostgreSQL has room for only a few thousand.
    """
    numbers = sorted({int(case_id[-6:], 16) % _CASE_LOCKS for case_id in case_ids})
    statement = f"SELECT pg_advisory_xact_lock({Lock.CASES:d}, n) FROM unnest(%s::int[]) n"
    connection.exec_driver_sql(statement, (numbers,))


def now(connection: Connection) -> datetime:
    """Read the database's clock, which all hosts share."""
    moment: datetime = connection.execute(select(func.clock_timestamp())).scalar_one()
    return moment


def hold_snapshot(connection: Connection, shared: str | None = None) -> None:
    """Have a new transaction read the database as of one moment, for as long as it likes.

    With `shared`, that is the moment of the transaction that has given this name to its snapshot.
    """
    connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
    if shared:
        statement = sql.SQL("SET TRANSACTION SNAPSHOT {}").format(shared)
        connection.exec_driver_sql(statement.as_string())
    be_patient(connection)


def share_snapshot(connection: Connection) -> str:
    return str(connection.scalar(select(func.pg_export_snapshot())))


def be_patient(connection: Connection) -> None:
    """Let this transaction pause between statements, as an export does while it writes."""
    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
