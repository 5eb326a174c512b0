"""The ids of the messages that have been taken in."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from sqlalchemy import Connection, select, update

from probewise.errors import ConflictError
from probewise.store.queries import among
from probewise.store.tables import seen
from probewise.store.writes import insert_returning

Novelty = Literal["new", "repeat", "conflict"]


class Identity(NamedTuple):
    """Digests of a message's id, with all that it is unique within, and of what it says."""

    key: str
    content: str
    is_revisable: bool = False  # other content under this key is news, and not a conflict


def id_conflict() -> ConflictError:
    return ConflictError("was used before, for other content", field="id")


def register(connection: Connection, identities: Sequence[Identity]) -> list[Novelty]:
    """Register the identities, and tell for each in turn whether it is new.

    A twin in another transaction is waited for.
    """
    first_contents = {each.key: each.content for each in reversed(identities)}
    # Sorted, so that two batches which overlap cannot deadlock.
    rows = [{"key": key, "content": content} for key, content in sorted(first_contents.items())]
    added = set(insert_returning(connection, seen, rows, "key::text", "ON CONFLICT DO NOTHING"))
    contents = contents_of(connection, first_contents.keys() - added)
    novelties: list[Novelty] = []
    for key, content, is_revisable in identities:
        if key not in contents:
            contents[key] = content
            novelties.append("new")
        elif contents[key] == content:
            novelties.append("repeat")
        elif is_revisable:
            contents[key] = content
            connection.execute(update(seen).where(seen.c.key == key).values(content=content))
            novelties.append("new")
        else:
            novelties.append("conflict")
    return novelties


def contents_of(connection: Connection, keys: Collection[str]) -> dict[str, str]:
    if not keys:
        return {}
    query = select(seen.c.key, seen.c.content).where(among(seen.c.key, keys))
    return dict(connection.execute(query).all())
