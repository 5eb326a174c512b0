"""API keys, and the console's sessions."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import chain, count
from typing import Annotated

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field

from probewise.cases.administration import KeyCreated, KeyRevoked
from probewise.errors import ConflictError
from probewise.store import events, keys
from probewise.store.access import Role
from probewise.store.rows import KeyRow
from probewise.store.unit_of_work import UnitOfWork
from probewise.wording import quoted

SESSION_SECONDS = int(keys.SESSION_LENGTH.total_seconds())
_SLUG = r"^[A-Za-z0-9][A-Za-z0-9_.@-]*$"


def _check_slug(name: str) -> str:
    if not re.fullmatch(_SLUG, name):
        raise ValueError(
            "must start with a letter or a digit, and may have only A to Z, a to z, digits and the "
            "signs _ . @ -, without spaces"
        )
    return name


Slug = Annotated[
    str, Field(max_length=100, json_schema_extra={"pattern": _SLUG}), AfterValidator(_check_slug)
]
_Expiry = Annotated[
    AwareDatetime, Field(gt=datetime(2000, 1, 1, tzinfo=UTC), lt=datetime(9000, 1, 1, tzinfo=UTC))
]


class NewKey(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: Slug = Field(description="Shown as the actor `key:NAME` in histories; never reused.")
    role: Role
    problems: Annotated[list[Slug], Field(min_length=1)] | None = Field(
        None, description="The problems that the key may reach; all by default."
    )
    expires_at: _Expiry | None = None


def create(work: UnitOfWork, key: NewKey) -> tuple[KeyRow, str]:
    """Create a key, and return it with its secret, which is not stored."""
    secret = f"pw_{secrets.token_urlsafe(32)}"
    if not keys.add(
        work.connection, key.name, _hash(secret), key.role, key.problems, key.expires_at
    ):
        raise ConflictError(f"there is or was a key called {quoted(key.name)}", field="name")
    fingerprint = keys.fingerprint(_hash(secret))
    work.record(KeyCreated(**key.model_dump(mode="json"), fingerprint=fingerprint))
    return keys.get(work.connection, key.name), secret


def create_under_free_name(work: UnitOfWork, key: NewKey) -> tuple[KeyRow, str]:
    """Create a key under the first free name of NAME, NAME-2, NAME-3 and so on."""
    taken = {each.name for each in list_keys(work)}
    names = chain([key.name], (f"{key.name}-{number}" for number in count(2)))
    free = next(name for name in names if name not in taken)
    return create(work, key.model_copy(update={"name": free}))


def revoke(work: UnitOfWork, name: str) -> KeyRow:
    events.lock_administration(work.connection)
    if keys.get(work.connection, name).revoked_at is None:
        work.record(KeyRevoked(name=name))  # first, since a key may revoke itself
        keys.revoke(work.connection, name)
    return keys.get(work.connection, name)


def list_keys(work: UnitOfWork) -> list[KeyRow]:
    return keys.listing(work.connection)


def find_by_secret(work: UnitOfWork, secret: str) -> KeyRow | None:
    """Find the key with this secret, or return None if it is unknown, expired or revoked."""
    return find_by_secrets(work, [secret])[0]


def find_by_secrets(work: UnitOfWork, given: Sequence[str]) -> list[KeyRow | None]:
    hashes = list(map(_hash, given))
    return list(map(keys.find_valid(work.connection, set(hashes)).get, hashes))


def sign_in(work: UnitOfWork, secret: str) -> str | None:
    """Start a console session, and return the secret for its cookie.

    The secret stands for the key while both last. Return None if the key is not valid.
    """
    key = find_by_secret(work, secret)
    if key is None:
        return None
    cookie = secrets.token_urlsafe(32)
    keys.add_session(work.connection, _hash(cookie), key.name)
    return cookie


def find_by_session(work: UnitOfWork, cookie: str) -> KeyRow | None:
    return keys.find_valid_by_session(work.connection, _hash(cookie))


def sign_out(work: UnitOfWork, cookie: str) -> None:
    keys.remove_session(work.connection, _hash(cookie))


def _hash(secret: str) -> str:
    """Hash a secret with SHA-256.

    With 256 random bits in the secret, a slow hash would add nothing.
    """
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
