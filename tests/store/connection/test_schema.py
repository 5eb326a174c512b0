import gzip
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from probewise.store import tables
from probewise.store.connection import database
from tests.support.commands import run, spawn


def test_the_migrations_build_the_tables_that_the_queries_use(service):
    engine = database.connect(service.stack.owner_database_url)
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
    engine.dispose()


def new_database(service, name, release=None):
    """Its URL. With a release, it holds what that release stored."""
    url = service.stack.owner_database_url.rpartition("/")[0] + f"/{name}"
    with psycopg.connect(service.stack.owner_database_url, autocommit=True) as connection:
        connection.execute(f'CREATE DATABASE "{name}"')
    if release:
        dump = Path(__file__).parents[2] / f"released/{release}/database.sql.gz"
        with psycopg.connect(url) as connection:
            connection.execute(gzip.decompress(dump.read_bytes()).decode())
    return url


@pytest.mark.slow
@pytest.mark.parametrize("release", [None, "0.1.0-busy"])
def test_migrations_at_once_all_succeed_and_count_once(service, name, release):
    url = new_database(service, name, release)
    with ThreadPoolExecutor() as pool:
        runs = list(
            pool.map(
                lambda _: spawn("migrate", environment={"PROBEWISE_DATABASE_URL": url}), range(3)
            )
        )
    assert [(each.returncode, each.stderr) for each in runs] == [(0, "")] * 3
    if release:
        verified = run("audit", "verify", environment={"PROBEWISE_DATABASE_URL": url})
        assert verified.returncode == 0, verified.stdout


def test_a_migration_that_cannot_fold_a_case_names_it_and_changes_nothing(service, name):
    url = new_database(service, name, "0.2.0")
    with psycopg.connect(url) as connection:
        connection.execute("SET session_replication_role = replica")
        (case_id,) = connection.execute("SELECT max(id::text) FROM cases").fetchone()
        connection.execute("UPDATE events SET body = '{}' WHERE case_id = %s", [case_id])
    refused = run("migrate", environment={"PROBEWISE_DATABASE_URL": url})
    assert (refused.returncode > 0, case_id in refused.stderr) == (True, True)
    with psycopg.connect(url) as connection:
        assert connection.execute("TABLE alembic_version").fetchall() == [("0007",)]


def test_a_second_deployment_on_the_server_leaves_the_first_ones_password(service, name):
    url = new_database(service, name)
    settings = {"PROBEWISE_DATABASE_URL": url, "PROBEWISE_SERVICE_PASSWORD": "first"}
    refused = run("migrate", environment=settings)
    assert (refused.returncode > 0, "PROBEWISE_SERVICE_ROLE" in refused.stderr) == (True, True)
    assert run("migrate", environment=settings | {"PROBEWISE_SERVICE_ROLE": name}).returncode == 0
    assert (
        run("migrate", environment=settings | {"PROBEWISE_SERVICE_PASSWORD": "next"}).returncode
        == 0
    )

    psycopg.connect(service.stack.database_url).close()
    with psycopg.connect(url, user=name, password="next") as connection:
        assert connection.execute("SELECT count(*) FROM cases").fetchone() == (0,)
    with (
        psycopg.connect(service.stack.database_url, dbname=name) as connection,
        pytest.raises(psycopg.errors.InsufficientPrivilege),
    ):
        connection.execute("SELECT FROM cases")


@pytest.mark.parametrize(
    "statement", ["UPDATE events SET actor = 'x'", "DELETE FROM events", "TRUNCATE events"]
)
def test_the_database_refuses_to_change_events_even_for_its_owner(service, statement):
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="append-only"):
        service.sql(statement)


@pytest.mark.parametrize(
    "statement",
    [
        "ALTER TABLE events DISABLE TRIGGER append_only",
        "DROP TRIGGER append_only ON events",
        "DROP FUNCTION refuse_change CASCADE",
        "SET session_replication_role = replica",
        "DROP TABLE events",
        "DELETE FROM events",
    ],
)
def test_the_services_role_cannot_lift_that(service, statement):
    for child in ("api", "worker-1"):
        url = service.stack.children[child].environment["PROBEWISE_DATABASE_URL"]
        assert url == service.stack.database_url
    with (
        psycopg.connect(service.stack.database_url) as connection,
        pytest.raises(psycopg.errors.InsufficientPrivilege),
    ):
        connection.execute(statement)


def test_the_upgrade_notes_the_units_in_use_where_none_is_declared(service, name):
    url = new_database(service, name, "0.2.0")
    with psycopg.connect(url) as connection:
        connection.execute("SET session_replication_role = replica")
        connection.execute("""
            UPDATE events SET body = jsonb_set(
                body::jsonb, '{data,original}', '{"value": 1, "unit": "a"}'
            )::text WHERE type = 'result' AND body::json -> 'data' ->> 'attribute' = 'age'
        """)
    assert run("migrate", environment={"PROBEWISE_DATABASE_URL": url}).returncode == 0
    with psycopg.connect(url) as connection:
        noted = connection.execute("SELECT * FROM first_units WHERE attribute = 'age'").fetchall()
    assert ("clinic", "age", "a") in noted
