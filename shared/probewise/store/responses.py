"""The first response to each request that had an `Idempotency-Key`."""

from collections.abc import Mapping

from sqlalchemy import Connection, select

from probewise.store.queries import among, columns_for
from probewise.store.rows import KeptResponse
from probewise.store.tables import idempotency
from probewise.store.writes import WriteBatch, insert_returning


def reserve(connection: Connection, contents: Mapping[str, str]) -> dict[str, KeptResponse]:
    """Reserve idempotency keys, and return the kept responses of those that were used before.

    `contents` are by key.

    A twin in flight is waited for. Keys are taken in one order, so that no two can deadlock.
    """
    rows = [{"key": key, "content": content} for key, content in sorted(contents.items())]
    added = insert_returning(connection, idempotency, rows, "key::text", "ON CONFLICT DO NOTHING")
    repeated = contents.keys() - added
    if not repeated:
        return {}
    query = select(idempotency.c.key, *columns_for(KeptResponse, idempotency))
    found = connection.execute(query.where(among(idempotency.c.key, repeated)))
    return {key: KeptResponse(*response) for key, *response in found}


def keep(connection: Connection, responses: Mapping[str, KeptResponse]) -> None:
    """Store responses under their reserved keys."""
    rows = [
        {"key": key, **response._asdict(), "body": rf"\x{response.body.hex()}"}
        for key, response in responses.items()
    ]
    fields = ", ".join(f"{name} = excluded.{name}" for name in KeptResponse._fields)
    with WriteBatch(connection) as batch:
        batch.insert(idempotency, rows, f"ON CONFLICT (key) DO UPDATE SET {fields}")
