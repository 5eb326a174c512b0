"""The FHIR Observations that senders can read back and update."""

from collections.abc import Collection

from probewise.store import observations
from probewise.store.connection import database
from probewise.store.rows import ObservationRow
from probewise.store.unit_of_work import UnitOfWork


def sent_by_caller(work: UnitOfWork, ids: Collection[str]) -> dict[str, ObservationRow]:
    return {row.id: row for row in observations.of_actor(work.connection, work.caller.actor, ids)}


def lock_with_identifiers(work: UnitOfWork, identifiers: Collection[str]) -> list[ObservationRow]:
    """List the caller's observations that have any of these identifiers.

    The caller's other requests that call this wait until the unit of work ends.
    """
    database.lock_for_sender(work.connection, work.caller.actor)
    return observations.with_identifiers(work.connection, work.caller.actor, identifiers)


def save(work: UnitOfWork, rows: Collection[ObservationRow]) -> None:
    observations.save(work.connection, rows)


def search(
    work: UnitOfWork, ids: Collection[str] | None, *, after: tuple[str, str] | None, limit: int
) -> list[ObservationRow]:
    """List the stored observations, ordered by id and sender. An instrument finds only its own."""
    return observations.search(work.connection, work.caller, ids, after=after, limit=limit)


def count(work: UnitOfWork, ids: Collection[str] | None) -> int:
    return observations.count(work.connection, work.caller, ids)
