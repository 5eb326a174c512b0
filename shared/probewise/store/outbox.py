"""Outgoing messages: the outbox, and the feed that numbers them after their commit."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import Connection, and_, exists, func, or_, select, text

from probewise.cases import announcements
from probewise.cases.announcements import Announcement
from probewise.store.access import Scope
from probewise.store.connection import database
from probewise.store.connection.prepared import Prepared
from probewise.store.queries import all_as, columns_for
from probewise.store.rows import FeedRow
from probewise.store.tables import feed, orders, outbox
from probewise.store.writes import WriteBatch

_NUMBER = Prepared(
    text("""
    WITH taken AS (
        DELETE FROM outbox WHERE id = ANY(ARRAY(SELECT id FROM outbox ORDER BY id LIMIT :most))
        RETURNING *
    ), last AS (
        SELECT coalesce((SELECT max(position) FROM feed), 0) AS position,
               greatest(
                   (SELECT max(cursor) FROM feed),
                   CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS bigint)
               ) AS cursor
    ), numbered AS (
        INSERT INTO feed (position, cursor, type, problem, case_id, sequence, body)
        SELECT position + row_number() OVER in_turn, cursor + row_number() OVER in_turn,
               type, problem, case_id, sequence, body
        FROM taken, last WINDOW in_turn AS (ORDER BY id)
        RETURNING position, body
    )
    SELECT position, body FROM numbered ORDER BY position
""")
)
_OLDEST = Prepared(text("SELECT id FROM outbox ORDER BY id LIMIT 1"))


class Numbered(NamedTuple):
    position: int
    body: str


def add(batch: WriteBatch, messages: Iterable[Announcement]) -> None:
    batch.insert(outbox, [message._asdict() for message in messages])


def has_messages(connection: Connection) -> bool:
    return bool(_OLDEST.rows(connection))


def move_to_feed(connection: Connection, most: int) -> list[Numbered]:
    """Number the oldest waiting messages, move them to the feed, and return them.

    One transaction at a time does this, so the feed has no gaps.
    """
    database.lock(connection, database.Lock.PUBLISHING)
    return _NUMBER.all_as(Numbered, connection, most=most)


def read_feed(connection: Connection, scope: Scope, *, after: int, limit: int) -> list[FeedRow]:
    query = select(*columns_for(FeedRow, feed)).order_by(feed.c.cursor).limit(limit)
    query = query.where(feed.c.cursor > after, scope.filter(feed.c.problem))
    return all_as(FeedRow, connection.execute(query))


def last_cursor_up_to(connection: Connection, cursor: int) -> int:
    """Find the last cursor of the feed that is not above this one, or else 0."""
    return connection.scalar(select(func.max(feed.c.cursor)).where(feed.c.cursor <= cursor)) or 0


def last_position(connection: Connection) -> int:
    return connection.scalar(select(func.max(feed.c.position))) or 0


def still_current(connection: Connection, after: int, up_to: int, seconds: float) -> Sequence[str]:
    """Find the open orders in a stretch of the feed, and its recent news that still holds.

    Nothing else is published until the transaction ends, so none of these follows its correction.
    """
    database.lock(connection, database.Lock.PUBLISHING)
    later = feed.alias()
    is_replaced = feed.c.type.in_(announcements.ANSWERS) & exists().where(
        later.c.case_id == feed.c.case_id,
        later.c.position > feed.c.position,
        later.c.type.in_(announcements.ANSWERS),
    )
    is_open = exists().where(
        orders.c.case_id == feed.c.case_id,
        orders.c.sequence == feed.c.sequence,
        orders.c.status == "open",
    )
    recent = and_(
        feed.c.type.not_in([announcements.ORDER, announcements.RECEIPT, announcements.REFUSAL]),
        feed.c.created_at > func.now() - timedelta(seconds=seconds),
        ~is_replaced,
    )
    query = select(feed.c.body).where(feed.c.position > after, feed.c.position <= up_to)
    query = query.where(or_(recent, and_(feed.c.type == announcements.ORDER, is_open)))
    return connection.scalars(query.order_by(feed.c.position)).all()
