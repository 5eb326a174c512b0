"""How many cases have been opened for each lot."""

from sqlalchemy import Connection
from sqlalchemy.dialects.postgresql import insert

from probewise.store.tables import lots


def count_unit(connection: Connection, problem: str, lot: str) -> int:
    """Count one more unit of a lot, and return its place, from 1."""
    first = insert(lots).values(problem=problem, lot=lot, units=1)
    counted = first.on_conflict_do_update(lots.primary_key, set_={"units": lots.c.units + 1})
    return int(connection.execute(counted.returning(lots.c.units)).scalar_one())
