"""The role that the services log in as.

It owns nothing, so it cannot drop the triggers that keep events as they are. A role belongs to the
whole server, so another deployment may be using one of the same name.
"""

from psycopg import sql
from sqlalchemy import Connection, text

from probewise.errors import ConflictError
from probewise.store import tables
from probewise.store.connection import database

USUAL_NAME = "probewise_service"
APPEND_ONLY = ("events", "checkpoints", "leaves", "models", "revisions")
_WRITERS = text("""
    SELECT rolname FROM pg_class, aclexplode(relacl) JOIN pg_roles ON pg_roles.oid = grantee
    WHERE pg_class.oid = 'events'::regclass AND privilege_type = 'INSERT' AND grantee <> relowner
    ORDER BY rolname <> :usual, rolname
""")
_IS_USED_ELSEWHERE = text("""
    SELECT EXISTS (
        SELECT FROM pg_shdepend JOIN pg_database ON pg_database.oid = dbid
        WHERE refobjid = pg_roles.oid AND datname <> current_database()
    ) FROM pg_roles WHERE rolname = :name
""")


def provide(connection: Connection, name: str | None, password: str | None) -> None:
    """Set up the role that the services connect as, and grant it its rights.

    By default it is the role that this database has already. Without a password, no role is made.
    """
    known = connection.scalars(_WRITERS, {"usual": USUAL_NAME}).all()
    name = name or next(iter(known), USUAL_NAME)
    is_used_elsewhere = connection.scalar(_IS_USED_ELSEWHERE, {"name": name})
    exists = is_used_elsewhere is not None
    if password is not None and name == connection.scalar(text("SELECT current_user")):
        raise ConflictError("must not be the database's owner", field="PROBEWISE_SERVICE_ROLE")
    if password is not None and is_used_elsewhere and name not in known:
        _require_login(connection, name, password)
    elif password is not None:
        _set_password(connection, name, password, exists=exists)
    elif not exists:
        return
    rights = dict.fromkeys(tables.metadata.tables, "SELECT, INSERT, UPDATE, DELETE")
    rights |= dict.fromkeys(APPEND_ONLY, "SELECT, INSERT") | {"alembic_version": "SELECT"}
    for table, allowed in rights.items():
        _run(connection, f"GRANT {allowed} ON {table} TO {{}}", sql.Identifier(name))


def _require_login(connection: Connection, name: str, password: str) -> None:
    url = connection.engine.url.set(drivername="postgresql", username=name, password=password)
    engine = database.connect(url.render_as_string(hide_password=False))
    try:
        engine.connect().close()
    except database.OUTAGES:
        raise ConflictError(
            f"another database uses the role {name} with another password; give this deployment "
            "a role of its own",
            field="PROBEWISE_SERVICE_ROLE",
        ) from None
    finally:
        engine.dispose()


def _set_password(connection: Connection, name: str, password: str, *, exists: bool) -> None:
    """Set a role's password, which is hashed here so that it reaches no log."""
    driver = connection.connection.driver_connection
    assert driver is not None
    secret = driver.pgconn.encrypt_password(password.encode(), name.encode()).decode()
    statement = f"{'ALTER' if exists else 'CREATE'} ROLE {{}} LOGIN PASSWORD {{}}"
    _run(connection, statement, sql.Identifier(name), sql.Literal(secret))


def _run(connection: Connection, statement: str, *parts: sql.Composable) -> None:
    composed = sql.SQL(statement).format(*parts).as_string()
    connection.exec_driver_sql(composed, execution_options={"no_parameters": True})
