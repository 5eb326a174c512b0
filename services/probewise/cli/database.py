"""The database in PROBEWISE_DATABASE_URL, for the commands that work on it directly."""

import getpass
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from probewise.config.settings import Settings
from probewise.errors import UnavailableError

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine

    from probewise.store.unit_of_work import UnitOfWork


@contextmanager
def engine() -> Iterator["Engine"]:
    from sqlalchemy.exc import DBAPIError

    from probewise.store.connection import database

    opened = database.connect(Settings().required("database_url"))
    try:
        yield opened
    except DBAPIError as error:
        raise UnavailableError(f"the database says: {str(error.orig).splitlines()[0]}") from None
    finally:
        opened.dispose()


@contextmanager
def unit_of_work(*, snapshot: bool = False) -> Iterator["UnitOfWork"]:
    """Open a unit of work on the database, for a command.

    With `snapshot`, it reads the database as of one moment, for as long as it likes.
    """
    from probewise.store.connection import database, schema

    with engine() as opened, opened.begin() as connection:
        (database.hold_snapshot if snapshot else database.be_patient)(connection)
        if mismatch := schema.mismatch(connection):
            raise UnavailableError(mismatch)
        yield work_on(connection, _actor())


def work_on(connection: "Connection", actor: str) -> "UnitOfWork":
    """Make a unit of work with an admin's rights.

    Whoever has the database's password may do everything.
    """
    from probewise.store.access import ALL_PROBLEMS, Caller
    from probewise.store.catalog import Catalog
    from probewise.store.unit_of_work import UnitOfWork

    settings, caller = Settings(), Caller(actor, ALL_PROBLEMS, "admin")
    return UnitOfWork(connection, Catalog(settings.model_cache_bytes), caller, settings)


def _actor() -> str:
    try:
        return f"cli:{getpass.getuser()}"
    except (KeyError, OSError):  # a container's user may have no name
        return "cli"
