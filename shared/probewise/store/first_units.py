"""The unit in which the first value came, for each attribute that declares none."""

from collections.abc import Mapping

from sqlalchemy import Connection, bindparam, select

from probewise.store.connection import database
from probewise.store.connection.prepared import Prepared
from probewise.store.tables import first_units
from probewise.store.writes import WriteBatch

_OF_PROBLEM = Prepared(
    select(first_units.c.attribute, first_units.c.unit).where(
        first_units.c.problem == bindparam("problem")
    )
)


def of_problem(connection: Connection, problem: str) -> dict[str, str]:
    """Return a problem's first units, by attribute."""
    return {row[0]: row[1] for row in _OF_PROBLEM.rows(connection, problem=problem)}


def lock(connection: Connection, problem: str) -> dict[str, str]:
    """Return a problem's first units, to which nobody else can add until this transaction ends.

    One lock serves all problems, since an attribute needs it only once in its life.
    """
    database.lock(connection, database.Lock.FIRST_UNITS)
    return of_problem(connection, problem)


def add(connection: Connection, problem: str, units: Mapping[str, str]) -> None:
    rows = [{"problem": problem, "attribute": name, "unit": unit} for name, unit in units.items()]
    with WriteBatch(connection) as batch:
        batch.insert(first_units, rows)
