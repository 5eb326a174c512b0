"""Webhook subscriptions, and the log of their deliveries."""

import base64
import secrets
from collections.abc import Collection, Sequence
from datetime import timedelta

from sqlalchemy import Connection, delete, exists, func, insert, select, text, update

from probewise.errors import NotFoundError
from probewise.store import events, messages
from probewise.store.database import Record
from probewise.store.tables import deliveries, feed, webhooks

LABEL_CHANGED = "probewise.label.changed"
"""Not a message's type: it selects labels and referrals that replace an earlier label."""

# Feed positions are given after commit and without gaps, so a cursor on them misses nothing.
_ENQUEUE = text("""
    WITH behind AS (
        SELECT id, types, problems, position AS first,
               least(position + 5000, (SELECT max(position) FROM feed)) AS last
        FROM webhooks WHERE position < (SELECT max(position) FROM feed)
        FOR NO KEY UPDATE SKIP LOCKED
    ), added AS (
        INSERT INTO deliveries (webhook_id, position, status, due_at)
        SELECT behind.id, feed.position, 'pending', now()
        FROM behind JOIN feed ON feed.position > first AND feed.position <= last
        WHERE (problems IS NULL OR feed.problem = ANY(problems))
          AND (type = ANY(types) OR (:changed = ANY(types)
               AND body::json -> 'data' ->> 'previous_label' IS NOT NULL))
    )
    UPDATE webhooks SET position = last FROM behind WHERE webhooks.id = behind.id
""")
_DUE = (deliveries.c.status == "pending") & (deliveries.c.due_at <= func.now())


def subscribe(
    connection: Connection, url: str, types: Collection[str], problems: list[str] | None, actor: str
) -> Record:
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    about = {"url": url, "types": sorted(set(types)), "problems": problems}
    wish = insert(webhooks).values(
        **about, secret=secret, position=messages.last_position(connection)
    )
    made = connection.execute(wish.returning(webhooks)).one()
    about |= {"id": made.id, "url": url.partition("?")[0]}  # a query may hold a token
    events.record_administration(connection, "webhook.created", actor, about)
    return made


def unsubscribe(connection: Connection, id: int, actor: str) -> None:
    connection.execute(delete(webhooks).where(webhooks.c.id == get(connection, id).id))
    events.record_administration(connection, "webhook.deleted", actor, {"id": id})


def get(connection: Connection, id: int) -> Record:
    found = connection.execute(select(webhooks).where(webhooks.c.id == id)).first()
    if found is None:
        raise NotFoundError(f"there is no webhook {id}", field="webhook_id")
    return found


def listing(connection: Connection) -> Sequence[Record]:
    return connection.execute(select(webhooks).order_by(webhooks.c.id)).all()


def log(
    connection: Connection, id: int, *, status: str | None, after: int, limit: int
) -> Sequence[Record]:
    query = select(deliveries, feed.c.type, feed.c.case_id, feed.c.sequence).join(
        feed, feed.c.position == deliveries.c.position
    )
    query = query.where(deliveries.c.webhook_id == id, deliveries.c.position > after)
    if status:
        query = query.where(deliveries.c.status == status)
    return connection.execute(query.order_by(deliveries.c.position).limit(limit)).all()


def try_again(connection: Connection, id: int) -> None:
    """Make every delivery that has not succeeded due now."""
    undelivered = deliveries.c.webhook_id == id, deliveries.c.status != "delivered"
    connection.execute(
        update(deliveries).where(*undelivered).values(status="pending", due_at=func.now())
    )


def lease_those_with_work(connection: Connection, seconds: float) -> Sequence[Record]:
    """Queue deliveries for new messages, and lease the webhooks that have one due."""
    connection.execute(_ENQUEUE, {"changed": LABEL_CHANGED})
    has_work = exists().where(deliveries.c.webhook_id == webhooks.c.id, _DUE)
    free = select(webhooks.c.id).where(webhooks.c.busy_until <= func.now(), has_work)
    ids = connection.scalars(free.with_for_update(skip_locked=True, key_share=True)).all()
    for id in ids:
        keep_busy(connection, id, seconds)
    return [get(connection, id) for id in ids]


def keep_busy(connection: Connection, id: int, seconds: float) -> None:
    connection.execute(
        update(webhooks)
        .where(webhooks.c.id == id)
        .values(busy_until=func.now() + timedelta(seconds=seconds))
    )


def next_due(connection: Connection, id: int) -> Record | None:
    query = select(deliveries.c.position, deliveries.c.attempts, feed.c.body).join(
        feed, feed.c.position == deliveries.c.position
    )
    query = query.where(deliveries.c.webhook_id == id, _DUE)
    return connection.execute(
        query.order_by(deliveries.c.due_at, deliveries.c.position).limit(1)
    ).first()


def note_attempt(
    connection: Connection, id: int, position: int, status: str, attempt: str, seconds: float
) -> None:
    this = deliveries.c.webhook_id == id, deliveries.c.position == position
    attempts = func.array_append(deliveries.c.attempts, attempt)
    connection.execute(
        update(deliveries)
        .where(*this)
        .values(status=status, attempts=attempts, due_at=func.now() + timedelta(seconds=seconds))
    )
