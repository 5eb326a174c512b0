"""Webhook subscriptions, and the log of their deliveries."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import Connection, delete, exists, func, insert, select, text, update

from probewise.cases.announcements import CHECKPOINT, LABEL, REFERRAL, WITHDRAWAL
from probewise.config.targets import scheme_of
from probewise.errors import NotFoundError
from probewise.store import outbox
from probewise.store.connection.prepared import Prepared
from probewise.store.queries import all_as, columns_for, first_as
from probewise.store.rows import DeliveryRow, DeliveryStatus, WebhookRow
from probewise.store.tables import deliveries, feed, webhooks

LABEL_CHANGED = "probewise.label.changed"
"""Not a message's type: it selects the messages that replace or withdraw a label."""

# Feed positions are given after commit and without gaps, so a cursor on them misses nothing.
# Whoever gets labels or referrals also gets what takes one back.
_ENQUEUE = text("""
    WITH behind AS (
        SELECT id, types, problems, position AS first,
               least(position + 5000, (SELECT max(position) FROM feed)) AS last
        FROM webhooks WHERE position < (SELECT max(position) FROM feed) AND stopped_at IS NULL
        FOR NO KEY UPDATE SKIP LOCKED
    ), added AS (
        INSERT INTO deliveries (webhook_id, position, status, due_at)
        SELECT behind.id, feed.position, 'pending', now()
        FROM behind JOIN feed ON feed.position > first AND feed.position <= last
        WHERE (problems IS NULL OR feed.problem = ANY(problems) OR type = :checkpoint)
          AND (type = ANY(types) OR CASE
               WHEN type NOT IN (:label, :referral, :withdrawal) THEN false
               WHEN body::json -> 'data' ->> 'previous_label' IS NOT NULL
               THEN :label = ANY(types) OR :changed = ANY(types)
               ELSE type = :withdrawal AND :referral = ANY(types) END)
    )
    UPDATE webhooks SET position = last FROM behind WHERE webhooks.id = behind.id
""").bindparams(
    changed=LABEL_CHANGED,
    checkpoint=CHECKPOINT,
    label=LABEL,
    referral=REFERRAL,
    withdrawal=WITHDRAWAL,
)
_DUE = (deliveries.c.status == "pending") & (deliveries.c.due_at <= func.now())
_ANY = Prepared(text("SELECT id FROM webhooks LIMIT 1"))
_WEBHOOKS = select(*columns_for(WebhookRow, webhooks))
_DELIVERIES = select(
    *columns_for(
        DeliveryRow,
        deliveries,
        type=feed.c.type,
        case_id=feed.c.case_id,
        sequence=feed.c.sequence,
        body=feed.c.body,
    )
).join_from(deliveries, feed, feed.c.position == deliveries.c.position)


def add(
    connection: Connection, url: str, secret: str, types: list[str], problems: list[str] | None
) -> WebhookRow:
    """Store a new webhook. It gets the messages that reach the feed from now on."""
    position = outbox.last_position(connection)
    statement = insert(webhooks).values(
        url=url, secret=secret, types=types, problems=problems, position=position
    )
    added = connection.execute(statement.returning(*columns_for(WebhookRow, webhooks)))
    return WebhookRow(*added.one())


def remove(connection: Connection, id: int) -> None:
    connection.execute(delete(webhooks).where(webhooks.c.id == id))


def get(connection: Connection, id: int) -> WebhookRow:
    found = first_as(WebhookRow, connection.execute(_WEBHOOKS.where(webhooks.c.id == id)))
    if found is None:
        raise NotFoundError(f"there is no webhook {id}", field="webhook_id")
    return found


def listing(connection: Connection) -> list[WebhookRow]:
    return all_as(WebhookRow, connection.execute(_WEBHOOKS.order_by(webhooks.c.id)))


def deliveries_of(
    connection: Connection, id: int, *, status: DeliveryStatus | None, after: int, limit: int
) -> list[DeliveryRow]:
    query = _DELIVERIES.where(deliveries.c.webhook_id == id, deliveries.c.position > after)
    if status:
        query = query.where(deliveries.c.status == status)
    query = query.order_by(deliveries.c.position).limit(limit)
    return all_as(DeliveryRow, connection.execute(query))


def try_again(connection: Connection, id: int) -> None:
    """Make every delivery that has not succeeded due now, also if the subscriber was gone."""
    resumed = update(webhooks).values(stopped_at=None, paused_until=func.now())
    connection.execute(resumed.where(webhooks.c.id == id))
    undelivered = deliveries.c.webhook_id == id, deliveries.c.status != "delivered"
    connection.execute(
        update(deliveries).where(*undelivered).values(status="pending", due_at=func.now())
    )


def exist(connection: Connection) -> bool:
    return bool(_ANY.rows(connection))


def any_wants(connection: Connection, type: str) -> bool:
    return bool(connection.scalar(select(exists().where(webhooks.c.types.contains([type])))))


def lease_those_with_work(connection: Connection, seconds: float) -> list[WebhookRow]:
    """Queue deliveries for new messages, and lease the webhooks that have one due."""
    connection.execute(_ENQUEUE)
    has_work = exists().where(deliveries.c.webhook_id == webhooks.c.id, _DUE)
    is_free = func.greatest(webhooks.c.busy_until, webhooks.c.paused_until) <= func.now()
    free = select(webhooks.c.id).where(is_free, webhooks.c.stopped_at.is_(None), has_work)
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


def hold_back(connection: Connection, id: int, seconds: float, *, stop: bool) -> None:
    """Pause a webhook as its subscriber has asked: for a while, or until an admin resumes it."""
    until = func.now() + timedelta(seconds=seconds)
    statement = update(webhooks).values(paused_until=until, stopped_at=func.now() if stop else None)
    connection.execute(statement.where(webhooks.c.id == id))


def next_due(connection: Connection, webhook: WebhookRow) -> DeliveryRow | None:
    """Find a webhook's next delivery that is due.

    Over MLLP, messages keep their order: a cancellation must not overtake its order.
    """
    own = deliveries.c.webhook_id == webhook.id
    query = _DELIVERIES.where(own, _DUE)
    if scheme_of(webhook.url) == "mllp":
        first = select(func.min(deliveries.c.position)).where(own, deliveries.c.status == "pending")
        query = query.where(deliveries.c.position == first.correlate(None).scalar_subquery())
    query = query.order_by(deliveries.c.due_at, deliveries.c.position).limit(1)
    return first_as(DeliveryRow, connection.execute(query))


def sent_after(connection: Connection, id: int, delivery: DeliveryRow) -> Sequence[str]:
    """Find the later messages about a delivery's case that the subscriber may have received."""
    query = _DELIVERIES.with_only_columns(feed.c.body).where(
        deliveries.c.webhook_id == id,
        feed.c.case_id == delivery.case_id,
        feed.c.position > delivery.position,
        func.cardinality(deliveries.c.attempts) > 0,
    )
    return connection.scalars(query).all()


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
