"""The first response to each request that had an `Idempotency-Key`."""

from datetime import timedelta

from sqlalchemy import Connection, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from probewise.store.queries import columns_for, first_as
from probewise.store.rows import KeptResponse
from probewise.store.tables import idempotency

_KEPT = timedelta(days=30)


def reserve(connection: Connection, key: str, content: str) -> KeptResponse | None:
    """None if this request is the first with its key. A twin in flight is waited for."""
    statement = insert(idempotency).values(key=key, content=content).on_conflict_do_nothing()
    if connection.execute(statement.returning(idempotency.c.key)).first():
        return None
    query = select(*columns_for(KeptResponse, idempotency)).where(idempotency.c.key == key)
    return first_as(KeptResponse, connection.execute(query))


def keep(connection: Connection, key: str, response: KeptResponse) -> None:
    statement = update(idempotency).where(idempotency.c.key == key)
    connection.execute(statement.values(response._asdict()))


def forget_old(connection: Connection) -> None:
    old = select(idempotency.c.key).where(idempotency.c.created_at < func.now() - _KEPT)
    connection.execute(delete(idempotency).where(idempotency.c.key.in_(old.limit(5000))))
