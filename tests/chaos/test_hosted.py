"""The service as a host would run it: behind PgBouncer, with TLS, and with a narrow Redis login."""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
import pytest
from kombu.exceptions import OperationalError
from redis import RedisError

from probewise.broker.celery_app import celery_app
from probewise.broker.clients import redis_client
from probewise.cli.stack.folders import postgres_user
from probewise.cli.stack.processes import Child, free_port
from probewise.store.connection import database
from tests.conftest import missing, own_service
from tests.support.servers import Servers
from tests.support.service import ROW, cloud_event, until

pytestmark = pytest.mark.slow
ACL = Path(__file__).parents[2] / "deploy/redis-users.acl"


def certificate_in(folder):
    """Self-signed, for 127.0.0.1."""
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    if user := postgres_user():
        os.chown(folder / "key.pem", user.pw_uid, user.pw_gid)
    return folder / "certificate.pem", folder / "key.pem"


def configure_postgres(service, **settings):
    with psycopg.connect(
        service.stack.owner_database_url,
        autocommit=True,
        options="-c default_transaction_read_only=off",
    ) as connection:
        for name, value in settings.items():
            connection.execute(f"ALTER SYSTEM SET {name} = '{value}'")
        connection.execute("SELECT pg_reload_conf()")


@contextmanager
def pooled_with_tls(service, certificate, key):
    """The URL of a PgBouncer that demands TLS on both of its sides."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin") or missing(
        "pgbouncer"
    )
    configure_postgres(service, ssl_cert_file=certificate, ssl_key_file=key, ssl="on")
    direct, port, folder = database.parse_url(service.stack.database_url), free_port(), key.parent
    (folder / "users").write_text(f'"{direct.username}" "{direct.password}"')
    (folder / "pgbouncer.ini").write_text(f"""
[databases]
postgres = host=127.0.0.1 port={direct.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
pool_mode = session
default_pool_size = 30
auth_type = scram-sha-256
auth_file = {folder / "users"}
client_tls_sslmode = require
client_tls_cert_file = {certificate}
client_tls_key_file = {key}
server_tls_sslmode = require
""")
    pooler = Child(
        "pgbouncer", [program, folder / "pgbouncer.ini"], folder / "log", {}, postgres_user()
    )
    pooler.start()
    try:
        pooler.wait_until(lambda: "process up" in pooler.log.read_text())
        url = direct.set(port=port).render_as_string(hide_password=False)
        yield f"{url}?sslmode=verify-full&sslrootcert={certificate}"
    finally:
        pooler.reap(0)


def narrow_login_with_tls(service, certificate, key):
    """The URL of the login in the ACL file, less INFO."""
    port, (rules,) = free_port(), [e for e in ACL.read_text().splitlines() if "user service" in e]
    service.redis.execute_command(
        "ACL", "SETUSER", *rules.replace("PASSWORD", "secret").split()[1:], "-info"
    )
    files = {"tls-cert-file": certificate, "tls-key-file": key}
    for name, value in (files | {"tls-auth-clients": "no", "tls-port": port}).items():
        service.redis.config_set(name, str(value))
    return f"rediss://service:secret@127.0.0.1:{port}/0?ssl_ca_certs={certificate}"


@pytest.fixture(scope="module")
def service():
    with ExitStack() as held:
        running = held.enter_context(own_service(kind=Servers, PROBEWISE_STALL_SECONDS="3"))
        (folder := running.stack.folder / "host").mkdir()
        files = certificate_in(folder)
        urls = {
            "PROBEWISE_DATABASE_URL": held.enter_context(pooled_with_tls(running, *files)),
            "PROBEWISE_REDIS_URL": narrow_login_with_tls(running, *files),
        }
        for child in running.stack.start_services(**urls):
            held.callback(child.reap, 0)
        running.urls = urls
        yield running


def checks(service):
    return service.http.get("/readyz").json()["checks"]


def test_cases_deadlines_and_the_streams_work_with_the_listed_commands(service, problem):
    service.amend(problem, tests={"scan": {"deadline": 0.2}})
    case = service.open(problem)
    others = {name: value for name, value in ROW.items() if name != "scan"}
    assert service.send(cloud_event({"values": others}, case["id"]))["status"] == "accepted"
    until(lambda: service.stream("probewise.referral", case))
    ended = {order["test"]: order["status"] for order in service.settled(case["id"])["orders"]}
    assert ended == dict.fromkeys(others, "fulfilled") | {"scan": "expired"}
    service.redis.flushall()
    until(lambda: service.stream("probewise.referral", case))
    assert {entry["object"] for entry in service.redis.acl_log()} == {"info"}
    query = (
        "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = %s"
    )
    until(lambda: service.sql(query, "probewise_service") == [(True,)])


def test_a_session_behind_the_pooler_gives_up_its_locks_too(service):
    engine = database.connect(service.urls["PROBEWISE_DATABASE_URL"])
    for _ in range(2):  # the second comes after a rollback
        with engine.connect() as connection:
            assert (
                connection.exec_driver_sql("SHOW idle_in_transaction_session_timeout").scalar()
                == "6s"
            )
    engine.dispose()


def test_a_redis_with_an_unknown_certificate_is_not_trusted(service):
    url = service.urls["PROBEWISE_REDIS_URL"].partition("?")[0]
    with redis_client(url) as client, pytest.raises(RedisError, match="CERTIFICATE_VERIFY_FAILED"):
        client.ping()
    with (
        celery_app(url) as app,
        pytest.raises(OperationalError, match="CERTIFICATE_VERIFY_FAILED"),
    ):
        app.connection().ensure_connection(max_retries=0)


def test_a_login_that_lacks_a_command_is_not_ready(service):
    service.redis.execute_command("ACL", "SETUSER", "service", "-xreadgroup")
    until(lambda: checks(service)["workers"] == "stalled")
    service.redis.execute_command("ACL", "SETUSER", "service", "+xreadgroup")
    until(service.stack.is_ready)


def test_a_database_that_takes_no_writes_is_not_ready(service, problem):
    configure_postgres(service, temp_file_limit=0)  # which fails the probe as a full disk does
    until(lambda: checks(service)["database"] == "has no room to write")
    configure_postgres(service, temp_file_limit=-1, default_transaction_read_only="on")
    until(lambda: checks(service)["database"] == "is read-only")
    until(lambda: service.http.post("/v1/cases", json={"problem": problem}).status_code == 503)
    configure_postgres(service, default_transaction_read_only="off")
    until(service.stack.is_ready)
