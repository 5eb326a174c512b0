"""Deletes what has outlived its use. Each call takes a bounded piece, so that no lock lasts."""

from datetime import datetime, timedelta

from sqlalchemy import Connection, TextClause, func, select, text

from probewise.cases.announcements import ORDER
from probewise.store.access import Scope
from probewise.store.tables import pruned_feed, retention

PIECE = 5000
_OLDEST = """
    DELETE FROM {0} WHERE {1} = ANY(ARRAY(
        SELECT {1} FROM {0} WHERE {2} < :before ORDER BY {2} LIMIT :most
    ))
"""
_RESPONSES = text(_OLDEST.format("idempotency", "key", "created_at"))
_REPEATS = text(_OLDEST.format("seen", "key", "created_at"))
_RESOLVED = text(_OLDEST.format("held", "id", "resolved_at"))
_OUTSIDE_ORDERS = text(_OLDEST.format("outside_orders", "ctid", "created_at"))
_JOBS = text("DELETE FROM jobs WHERE NOT routine AND parent IS NULL AND ended_at < :before")
_ROUTINE_JOBS = text("DELETE FROM jobs WHERE routine AND ended_at < now() - interval '5 minutes'")
_DELIVERIES = text("""
    WITH piece AS (
        SELECT position FROM deliveries WHERE position > :after ORDER BY position LIMIT :most
    ), deleted AS (
        DELETE FROM deliveries
        WHERE position > :after AND position <= (SELECT max(position) FROM piece)
          AND status <> 'pending' AND due_at < :before
    )
    SELECT max(position) FROM piece
""")
# The last message stays, since the next is numbered from it. So does an open order's, to be
# published again, and whatever a webhook has in its log or is about to look through.
_FEED = text("""
    WITH piece AS (
        SELECT position, created_at FROM feed
        WHERE position > :after AND position < (SELECT max(position) FROM feed)
          AND position <= ALL(SELECT position FROM webhooks WHERE stopped_at IS NULL)
        ORDER BY position LIMIT :most
    ), old AS (
        SELECT max(position) AS last FROM piece WHERE created_at < :before
    ), deleted AS (
        DELETE FROM feed
        WHERE position > :after AND position <= (SELECT last FROM old)
          AND NOT EXISTS (SELECT FROM deliveries WHERE position = feed.position)
          AND NOT (type = :order AND EXISTS (
              SELECT FROM orders
              WHERE case_id = feed.case_id AND sequence = feed.sequence AND status = 'open'
          ))
        RETURNING problem, cursor
    ), noted_by_problem AS (
        INSERT INTO pruned_feed (problem, cursor)
        SELECT coalesce(name, ''), max(cursor) FROM deleted LEFT JOIN problems ON name = problem
        GROUP BY 1
        ON CONFLICT (problem) DO UPDATE SET cursor = greatest(pruned_feed.cursor, excluded.cursor)
    ), noted AS (
        UPDATE retention SET feed_position = last FROM old WHERE last > feed_position
    )
    SELECT last FROM old
""")


def cutoff(connection: Connection, days: float) -> datetime | None:
    """Return the time before which rows are older than `days`, and may be pruned.

    Return None until that many days have passed since the upgrade that brought pruning.
    """
    began_at, now = connection.execute(select(retention.c.began_at, func.now())).one()
    return now - timedelta(days=days) if (now - began_at) / timedelta(days=1) > days else None


def feed_position(connection: Connection) -> int:
    """Return the position in the feed up to which messages may be gone."""
    return int(connection.execute(select(retention.c.feed_position)).scalar_one())


def last_pruned_cursor(connection: Connection, scope: Scope) -> int:
    """Find the cursor of the last message within `scope` that is gone, or else 0."""
    query = select(func.max(pruned_feed.c.cursor)).where(scope.filter(pruned_feed.c.problem))
    return connection.scalar(query) or 0


def prune_routine_jobs(connection: Connection) -> None:
    """Delete the jobs that a route has waited for, and has had the time to read."""
    connection.execute(_ROUTINE_JOBS)


# Each of the following returns how far it has come, for the next call; or None once it is done.


def prune_responses(connection: Connection, before: datetime, after: int) -> int | None:
    return _delete_oldest(connection, _RESPONSES, before, after)


def prune_repeats(connection: Connection, before: datetime, after: int) -> int | None:
    return _delete_oldest(connection, _REPEATS, before, after)


def prune_resolved(connection: Connection, before: datetime, after: int) -> int | None:
    return _delete_oldest(connection, _RESOLVED, before, after)


def prune_outside_orders(connection: Connection, before: datetime, after: int) -> int | None:
    return _delete_oldest(connection, _OUTSIDE_ORDERS, before, after)


def prune_jobs(connection: Connection, before: datetime, after: int) -> int | None:
    connection.execute(_JOBS, {"before": before})
    return None


def prune_deliveries(connection: Connection, before: datetime, after: int) -> int | None:
    given = {"before": before, "after": after, "most": PIECE}
    reached: int | None = connection.scalar(_DELIVERIES, given)
    return reached


def prune_feed(connection: Connection, before: datetime, after: int) -> int | None:
    given = {"before": before, "after": after, "most": PIECE, "order": ORDER}
    reached: int | None = connection.scalar(_FEED, given)
    return reached


def _delete_oldest(
    connection: Connection, statement: TextClause, before: datetime, so_far: int
) -> int | None:
    deleted = connection.execute(statement, {"before": before, "most": PIECE}).rowcount
    return so_far + deleted if deleted == PIECE else None
