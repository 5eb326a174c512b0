"""Appends to and reads the chains of events."""

from collections.abc import Collection, Sequence
from typing import TypeVar

from sqlalchemy import Connection, select

from probewise.cases.administration import AdministrativeChange
from probewise.cases.history.chain import ADMINISTRATION, Change, Event, instant
from probewise.store.connection import database
from probewise.store.tables import events, unsealed
from probewise.store.writes import WriteBatch

_Change = TypeVar("_Change", bound=AdministrativeChange)


def append(batch: WriteBatch, added: Sequence[Event]) -> None:
    """Store events, and mark the new head of each chain for sealing."""
    insert(batch, added)
    heads = {event.case_id: event for event in added}.values()
    marks = [{"case_id": e.case_id, "sequence": e.sequence, "hash": e.hash} for e in heads]
    batch.insert(unsealed, marks)


def insert(batch: WriteBatch, added: Sequence[Event]) -> None:
    rows = [
        {
            "case_id": event.case_id,
            "sequence": event.sequence,
            "type": event.type,
            "time": event.time,
            "actor": event.actor,
            "hash": event.hash,
            "body": event.body,
        }
        for event in added
    ]
    batch.insert(events, rows)


def lock_administration(connection: Connection) -> None:
    """Take the lock that makes administrative changes take turns.

    They are rare, and their events form one chain.
    """
    database.lock(connection, database.Lock.ADMINISTRATION)


def append_administrative(
    connection: Connection, change: AdministrativeChange, actor: str
) -> Event:
    lock_administration(connection)
    chain = select(events.c.sequence, events.c.hash, events.c.time)
    chain = chain.where(events.c.case_id == ADMINISTRATION).order_by(events.c.sequence.desc())
    now = database.now(connection)
    sequence, previous_hash, latest = connection.execute(chain.limit(1)).first() or (0, None, now)
    time = instant(max(now, latest))  # a history never runs backwards
    event = Event.create(ADMINISTRATION, sequence + 1, time, actor, change, previous_hash)
    with WriteBatch(connection) as batch:
        append(batch, [event])
    return event


def administrative(connection: Connection, kind: type[_Change]) -> list[_Change]:
    found = history(connection, ADMINISTRATION, kinds=[kind])
    return [event.data for event in found if isinstance(event.data, kind)]


def history(
    connection: Connection,
    case_id: str,
    *,
    after: int = 0,
    kinds: Collection[type[Change]] = (),
    limit: int | None = None,
) -> list[Event]:
    query = select(events.c.body).where(events.c.case_id == case_id, events.c.sequence > after)
    if kinds:
        query = query.where(events.c.type.in_([kind.type for kind in kinds]))
    bodies = connection.scalars(query.order_by(events.c.sequence).limit(limit))
    return [Event.from_body(body) for body in bodies]


def naming_case(connection: Connection, kind: type[_Change], case_id: str) -> list[Event]:
    """List the administrative events of one kind that mention a case."""
    query = select(events.c.body).where(
        events.c.case_id == ADMINISTRATION, events.c.type == kind.type
    )
    bodies = connection.scalars(
        query.where(events.c.body.contains(case_id)).order_by(events.c.sequence)
    )
    return [Event.from_body(body) for body in bodies]
