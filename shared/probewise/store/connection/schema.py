"""Brings the database up to date."""

from functools import cache
from typing import TYPE_CHECKING

from sqlalchemy import Connection, Engine, text

from probewise.errors import UnavailableError
from probewise.store.connection import database, service_role

if TYPE_CHECKING:
    from alembic.config import Config


def alembic_config(connection: Connection | None = None) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "probewise.migrations:.")
    return config


@cache
def known_versions() -> list[str]:
    """List the schema's versions, newest first."""
    from alembic.script import ScriptDirectory

    return [s.revision for s in ScriptDirectory.from_config(alembic_config()).walk_revisions()]


def version(connection: Connection) -> str | None:
    if connection.scalar(text("SELECT to_regclass('alembic_version')")) is None:
        return None
    found: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return found


def mismatch(connection: Connection) -> str | None:
    """Say why this software cannot use the database, or return None if it can."""
    found, known = version(connection), known_versions()
    if found == known[0]:
        return None
    if found is None or found in known:
        return f"the schema is at {found or 'nothing'}, not {known[0]}; run `probewise migrate`"
    return f"the schema is at {found}, which is newer than this software; upgrade Probewise"


def migrate(engine: Engine, service_password: str | None = None, role: str | None = None) -> str:
    """Upgrade the database in one transaction, so that an interruption changes nothing.

    It is safe to start twice at once: the second waits, and then finds nothing to do.
    """
    from alembic import command

    from probewise.store import refold

    with engine.begin() as connection:
        database.be_patient(connection)
        database.lock(connection, database.Lock.MIGRATION)
        found = version(connection)
        if found is not None and found not in known_versions():
            raise UnavailableError(str(mismatch(connection)))
        if found != known_versions()[0]:
            command.upgrade(alembic_config(connection), "head")
        if found is not None and found < refold.NEEDED_BEFORE:
            refold.refold_cases(connection)
        if service_password is not None or role is not None or found != known_versions()[0]:
            service_role.provide(connection, role, service_password)
    return known_versions()[0]
