"""API keys. Only a key's SHA-256 is stored: with 256 random bits, a slow hash would add nothing."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field
from sqlalchemy import Connection, bindparam, delete, func, or_, select, update
from sqlalchemy.dialects.postgresql import insert

from probewise.errors import ConflictError, NotFoundError
from probewise.store import events
from probewise.store.database import Record
from probewise.store.tables import api_keys, sessions
from probewise.wording import quoted

Role = Literal["admin", "operator", "instrument", "auditor", "metrics"]
Slug = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.@-]*$", max_length=100)]

_SHOWN = [column for column in api_keys.c if column.name != "sha256"]
_VALID = select(*_SHOWN).where(
    api_keys.c.revoked_at.is_(None),
    or_(api_keys.c.expires_at.is_(None), api_keys.c.expires_at > func.now()),
)
_IS_RECENT = sessions.c.created_at > func.now() - timedelta(days=7)
_BY_HASH = _VALID.where(api_keys.c.sha256 == bindparam("sha256"))


class NewKey(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: Slug = Field(description="Shown as the actor `key:NAME` in histories; never reused.")
    role: Role
    problems: Annotated[list[Slug], Field(min_length=1)] | None = Field(
        None, description="The problems that the key may reach; all by default."
    )
    expires_at: (
        Annotated[
            AwareDatetime,
            Field(gt=datetime(2000, 1, 1, tzinfo=UTC), lt=datetime(9000, 1, 1, tzinfo=UTC)),
        ]
        | None
    ) = None


def create(connection: Connection, key: NewKey, actor: str) -> str:
    """The new key's secret, which is not stored."""
    secret = f"pw_{secrets.token_urlsafe(32)}"
    wish = insert(api_keys).values(**key.model_dump(), sha256=hashed(secret))
    if not connection.execute(wish.on_conflict_do_nothing().returning(api_keys.c.name)).first():
        raise ConflictError(f"there is or was a key called {quoted(key.name)}", field="name")
    events.record_administration(connection, "key.created", actor, key.model_dump(mode="json"))
    return secret


def revoke(connection: Connection, name: str, actor: str) -> None:
    named(connection, name)
    live = update(api_keys).where(api_keys.c.name == name, api_keys.c.revoked_at.is_(None))
    if connection.execute(live.values(revoked_at=func.now())).rowcount:
        events.record_administration(connection, "key.revoked", actor, {"name": name})


def named(connection: Connection, name: str) -> Record:
    found = connection.execute(select(*_SHOWN).where(api_keys.c.name == name)).first()
    if found is None:
        raise NotFoundError(f"there is no key called {quoted(name)}", field="name")
    return found


def listing(connection: Connection) -> Sequence[Record]:
    return connection.execute(select(*_SHOWN).order_by(api_keys.c.name)).all()


def valid(connection: Connection, sha256: str) -> Record | None:
    """The key with this hash, if it is neither expired nor revoked."""
    return connection.execute(_BY_HASH, {"sha256": sha256}).first()


def begin_session(connection: Connection, key_name: str) -> str:
    """A secret for the console's cookie, which stands for the key while both last."""
    connection.execute(delete(sessions).where(~_IS_RECENT))
    secret = secrets.token_urlsafe(32)
    connection.execute(insert(sessions).values(sha256=hashed(secret), key_name=key_name))
    return secret


def of_session(connection: Connection, secret: str) -> Record | None:
    query = _VALID.join(sessions, sessions.c.key_name == api_keys.c.name)
    return connection.execute(query.where(sessions.c.sha256 == hashed(secret), _IS_RECENT)).first()


def end_session(connection: Connection, secret: str) -> None:
    connection.execute(delete(sessions).where(sessions.c.sha256 == hashed(secret)))


def hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
