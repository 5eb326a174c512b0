"""The latest version of each FHIR Observation, by its id and its sender."""

from collections.abc import Collection

from sqlalchemy import Connection, literal, or_, select, tuple_

from probewise.store import queries
from probewise.store.access import Caller
from probewise.store.queries import Query, all_as, among, columns_for
from probewise.store.rows import ObservationRow
from probewise.store.tables import observations
from probewise.store.writes import insert_returning

_ROWS = select(*columns_for(ObservationRow, observations))
_KEY = observations.c.id, observations.c.actor


def of_actor(connection: Connection, actor: str, ids: Collection[str]) -> list[ObservationRow]:
    query = _ROWS.where(among(observations.c.id, ids), observations.c.actor == actor)
    return all_as(ObservationRow, connection.execute(query))


def with_identifiers(
    connection: Connection, actor: str, identifiers: Collection[str]
) -> list[ObservationRow]:
    """List a sender's observations that have any of these identifiers."""
    has_one = observations.c.identifiers.overlap(list(identifiers))
    query = _ROWS.where(has_one, observations.c.actor == actor)
    return all_as(ObservationRow, connection.execute(query))


def save(connection: Connection, rows: Collection[ObservationRow]) -> None:
    """Insert or update observations.

    They are written in the order of their keys, so that two batches which overlap cannot deadlock.
    """
    changes = ", ".join(f"{name} = excluded.{name}" for name in ObservationRow._fields[2:])
    in_order = [row._asdict() for row in sorted(rows, key=lambda row: row.id)]
    on_conflict = f"ON CONFLICT (id, actor) DO UPDATE SET {changes}"
    insert_returning(connection, observations, in_order, "id", on_conflict)


def search(
    connection: Connection,
    caller: Caller,
    ids: Collection[str] | None,
    *,
    after: tuple[str, str] | None,
    limit: int,
) -> list[ObservationRow]:
    query = _matching(caller, ids)
    if after is not None:
        query = query.where(tuple_(*_KEY) > tuple_(*map(literal, after)))
    return all_as(ObservationRow, connection.execute(query.order_by(*_KEY).limit(limit)))


def count(connection: Connection, caller: Caller, ids: Collection[str] | None) -> int:
    return queries.count(connection, _matching(caller, ids))


def _matching(caller: Caller, ids: Collection[str] | None) -> Query:
    visible = observations.c.actor == caller.actor
    if caller.role != "instrument":
        visible = or_(visible, caller.scope.filter(observations.c.problem))
    query = _ROWS.where(visible)
    return query if ids is None else query.where(among(observations.c.id, ids))
