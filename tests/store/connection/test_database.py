from functools import partial

import pytest
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from probewise.store.connection import database, prepared
from probewise.store.connection.keep_alive import KeepAlive
from tests.support.service import until


def test_a_silent_transaction_is_ended_and_one_that_is_computing_is_not(service):
    engine = database.connect(service.stack.database_url)
    with engine.connect() as computing, engine.connect() as silent:
        for connection in (computing, silent):
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '2s'")
        pid = silent.exec_driver_sql("SELECT pg_backend_pid()").scalar()
        with KeepAlive(every_seconds=0.1).during(computing, most_seconds=60):
            until(lambda: not service.sql("SELECT 1 FROM pg_stat_activity WHERE pid = %s", pid))
        assert computing.exec_driver_sql("SELECT 1").scalar() == 1
        with pytest.raises(DBAPIError) as ended:
            silent.exec_driver_sql("SELECT 1")
        assert database.is_outage(ended.value)
    engine.dispose()


def test_a_computation_that_never_ends_does_not_keep_its_transaction(service):
    engine = database.connect(service.stack.database_url)
    with engine.connect() as computing:
        computing.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '1s'")
        pid = computing.exec_driver_sql("SELECT pg_backend_pid()").scalar()
        with KeepAlive(every_seconds=0.1).during(computing, most_seconds=0.3):
            until(lambda: not service.sql("SELECT 1 FROM pg_stat_activity WHERE pid = %s", pid))
        with pytest.raises(DBAPIError):
            computing.exec_driver_sql("SELECT 1")
    engine.dispose()


@pytest.mark.parametrize(
    "execute",
    [Connection.exec_driver_sql, partial(prepared.execute, parameters=())],
    ids=["sqlalchemy", "prepared"],
)
def test_a_connection_that_takes_no_writes_is_replaced(service, execute):
    def write():
        with engine.begin() as connection:
            return execute(connection, "DELETE FROM sessions WHERE false").rowcount

    engine = database.connect(service.stack.database_url, pool_size=1)
    with engine.begin() as connection:  # as one to a standby is
        connection.exec_driver_sql("SET default_transaction_read_only = on")
    with pytest.raises(DBAPIError) as refused:
        write()
    assert (database.is_outage(refused.value), write()) == (True, 0)
    engine.dispose()


@pytest.mark.parametrize(
    ("url", "hosts", "ports", "wanted"),
    [
        ("postgresql://me:a,b@one:1,two/db", "one,two", "1,5432", "read-write"),
        ("postgres://[::1]:1,two:2/db?target_session_attrs=primary", "::1,two", "1,2", "primary"),
    ],
)
def test_a_url_with_several_hosts_looks_for_the_one_that_takes_writes(url, hosts, ports, wanted):
    parsed = database.parse_url(url)
    assert parsed.query == {"host": hosts, "port": ports, "target_session_attrs": wanted}
    assert (parsed.database, parsed.password) == ("db", "a,b" if "@" in url else None)


def test_a_comma_in_a_password_makes_no_second_host():
    parsed = database.parse_url("postgresql://me:a,b@one/db")
    assert (parsed.host, parsed.password, parsed.query) == ("one", "a,b", {})
