"""Outgoing messages: the outbox, and the feed that numbers them after their commit."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import TypedDict

from sqlalchemy import Connection, and_, exists, func, or_, select, text

from probewise.cases import announcements
from probewise.store import database
from probewise.store.database import Record
from probewise.store.problems import in_scope
from probewise.store.tables import feed, orders, outbox

_NUMBER = text("""
    WITH taken AS (
        DELETE FROM outbox WHERE id = ANY(ARRAY(SELECT id FROM outbox ORDER BY id LIMIT :most))
        RETURNING *
    ), numbered AS (
        INSERT INTO feed (position, type, problem, case_id, sequence, body)
        SELECT (SELECT coalesce(max(position), 0) FROM feed) + row_number() OVER (ORDER BY id),
               type, problem, case_id, sequence, body
        FROM taken
        RETURNING position, body
    )
    SELECT position, body FROM numbered ORDER BY position
""")


class Message(TypedDict):
    type: str
    problem: str | None
    case_id: str | None
    sequence: int | None
    body: str


def add(connection: Connection, messages: Sequence[Message]) -> None:
    database.insert_rows(connection, outbox, messages)


def move_to_feed(connection: Connection, most: int) -> Sequence[Record]:
    """The oldest waiting messages, numbered. One at a time does this, so the feed has no gaps."""
    database.lock(connection, database.Lock.PUBLISHING)
    return connection.execute(_NUMBER, {"most": most}).all()


def read_feed(
    connection: Connection, scope: Collection[str] | None, *, after: int, limit: int
) -> Sequence[Record]:
    query = select(feed).where(feed.c.position > after, in_scope(feed.c.problem, scope))
    return connection.execute(query.order_by(feed.c.position).limit(limit)).all()


def last_position(connection: Connection) -> int:
    return connection.scalar(select(func.max(feed.c.position))) or 0


def still_current(connection: Connection, after: int, up_to: int, seconds: float) -> Sequence[str]:
    """Of a stretch of the feed: open orders, and what else was announced of late but receipts."""
    is_open = exists().where(
        orders.c.case_id == feed.c.case_id,
        orders.c.sequence == feed.c.sequence,
        orders.c.status == "open",
    )
    recent = and_(
        feed.c.type.not_in([announcements.ORDER, announcements.RECEIPT]),
        feed.c.created_at > func.now() - timedelta(seconds=seconds),
    )
    query = select(feed.c.body).where(feed.c.position > after, feed.c.position <= up_to)
    query = query.where(or_(recent, and_(feed.c.type == announcements.ORDER, is_open)))
    return connection.scalars(query.order_by(feed.c.position)).all()
