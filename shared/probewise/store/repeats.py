"""Recognises what has been sent before: messages by their ids, requests by `Idempotency-Key`."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Literal

from sqlalchemy import Connection, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from probewise.store import database
from probewise.store.database import Record
from probewise.store.tables import idempotency, seen

Novelty = Literal["new", "repeat", "conflict"]
_KEPT = timedelta(days=30)


def register(connection: Connection, messages: Sequence[tuple[str, str]]) -> list[Novelty]:
    """For each (key, content): whether the key is new, or known with the same or other content."""
    first = dict(reversed(messages))
    # Sorted, so that two batches which overlap cannot deadlock.
    rows = [{"key": key, "content": content} for key, content in sorted(first.items())]
    added = database.insert_rows(
        connection, seen, rows, "ON CONFLICT DO NOTHING RETURNING key::text"
    )
    new = {row.key for row in added}
    if known := first.keys() - new:
        query = select(seen).where(database.among(seen.c.key, known))
        first |= {row.key: row.content for row in connection.execute(query)}
    novelties: list[Novelty] = []
    for key, content in messages:
        novelties.append("new" if key in new else "repeat" if first[key] == content else "conflict")
        new.discard(key)
    return novelties


def first_response(connection: Connection, key: str, content: str) -> Record | None:
    """None if this request is the first with its key. A twin in flight is waited for."""
    wish = insert(idempotency).values(key=key, content=content).on_conflict_do_nothing()
    if connection.execute(wish.returning(idempotency.c.key)).first():
        return None
    return connection.execute(select(idempotency).where(idempotency.c.key == key)).first()


def keep_response(
    connection: Connection, key: str, status: int, headers: Mapping[str, str], body: bytes
) -> None:
    answer = {"status": status, "headers": dict(headers), "body": body}
    connection.execute(update(idempotency).where(idempotency.c.key == key).values(answer))


def forget_old_responses(connection: Connection) -> None:
    old = select(idempotency.c.key).where(idempotency.c.created_at < func.now() - _KEPT)
    connection.execute(delete(idempotency).where(idempotency.c.key.in_(old.limit(5000))))
