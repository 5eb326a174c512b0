"""The database in PROBEWISE_DATABASE_URL, for the commands that work on it directly."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from probewise.config.settings import Settings
from probewise.errors import UnavailableError

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine


@contextmanager
def engine() -> Iterator["Engine"]:
    from sqlalchemy.exc import DBAPIError

    from probewise.store import database

    opened = database.connect(Settings().required("database_url"))
    try:
        yield opened
    except DBAPIError as error:
        raise UnavailableError(f"the database says: {str(error.orig).splitlines()[0]}") from None
    finally:
        opened.dispose()


@contextmanager
def transaction(*, snapshot: bool = False) -> Iterator["Connection"]:
    """With `snapshot`, it reads the database as of one moment, for as long as it likes."""
    from probewise.store import database, schema

    options = (
        {"isolation_level": "REPEATABLE READ", "postgresql_readonly": True} if snapshot else {}
    )
    with engine() as opened, opened.execution_options(**options).begin() as connection:
        database.be_patient(connection)
        if mismatch := schema.mismatch(connection):
            raise UnavailableError(mismatch)
        yield connection
