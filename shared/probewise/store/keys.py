"""API keys and the console's sessions, both stored as the SHA-256 of their secret."""

import hashlib
from collections.abc import Collection
from datetime import datetime, timedelta

from sqlalchemy import Connection, delete, func, or_, select, update
from sqlalchemy.dialects.postgresql import insert

from probewise.errors import NotFoundError
from probewise.store.access import Role
from probewise.store.connection.prepared import Prepared
from probewise.store.queries import all_as, among, columns_for, first_as
from probewise.store.rows import KeyRow
from probewise.store.tables import api_keys, sessions
from probewise.wording import quoted

_KEYS = select(*columns_for(KeyRow, api_keys))
_VALID = _KEYS.where(
    api_keys.c.revoked_at.is_(None),
    or_(api_keys.c.expires_at.is_(None), api_keys.c.expires_at > func.now()),
)
_VALID_BY_HASH = Prepared(_VALID.add_columns(api_keys.c.sha256).where(among(api_keys.c.sha256, ())))
SESSION_LENGTH = timedelta(days=7)
_SESSION_IS_RECENT = sessions.c.created_at > func.now() - SESSION_LENGTH


def add(
    connection: Connection,
    name: str,
    sha256: str,
    role: Role,
    problems: list[str] | None,
    expires_at: datetime | None,
) -> bool:
    """Store a new key, and tell whether that worked. It fails if the name has been taken."""
    statement = insert(api_keys).values(
        name=name, sha256=sha256, role=role, problems=problems, expires_at=expires_at
    )
    added = connection.execute(statement.on_conflict_do_nothing().returning(api_keys.c.name))
    return added.first() is not None


def fingerprint(sha256: str) -> str:
    """Derive the fingerprint that ties a key's event to its secret.

    It does not show the stored hash to auditors.
    """
    return hashlib.sha256(sha256.encode()).hexdigest()


def revoke(connection: Connection, name: str) -> None:
    connection.execute(
        update(api_keys).where(api_keys.c.name == name).values(revoked_at=func.now())
    )


def is_valid(connection: Connection, name: str) -> bool:
    return connection.execute(_VALID.where(api_keys.c.name == name)).first() is not None


def get(connection: Connection, name: str) -> KeyRow:
    found = first_as(KeyRow, connection.execute(_KEYS.where(api_keys.c.name == name)))
    if found is None:
        raise NotFoundError(f"there is no key called {quoted(name)}", field="name")
    return found


def listing(connection: Connection) -> list[KeyRow]:
    return all_as(KeyRow, connection.execute(_KEYS.order_by(api_keys.c.name)))


def find_valid(connection: Connection, hashes: Collection[str]) -> dict[str, KeyRow]:
    """Find the keys with these hashes that are neither expired nor revoked, by hash."""
    found = _VALID_BY_HASH.rows(connection, among=list(hashes))
    return {sha256: KeyRow(*key) for *key, sha256 in found}


def add_session(connection: Connection, sha256: str, key_name: str) -> None:
    connection.execute(delete(sessions).where(~_SESSION_IS_RECENT))
    connection.execute(insert(sessions).values(sha256=sha256, key_name=key_name))


def find_valid_by_session(connection: Connection, sha256: str) -> KeyRow | None:
    query = _VALID.join(sessions, sessions.c.key_name == api_keys.c.name)
    query = query.where(sessions.c.sha256 == sha256, _SESSION_IS_RECENT)
    return first_as(KeyRow, connection.execute(query))


def remove_session(connection: Connection, sha256: str) -> None:
    connection.execute(delete(sessions).where(sessions.c.sha256 == sha256))
