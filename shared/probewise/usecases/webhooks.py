"""Webhook subscriptions, and their delivery logs."""

import base64
import secrets
from collections.abc import Collection

from probewise.cases.administration import WebhookCreated, WebhookDeleted
from probewise.cases.announcements import CHECKPOINT, TEST_REINSTATED
from probewise.config.targets import check_target, scheme_of
from probewise.errors import InputError
from probewise.store import webhooks
from probewise.store.rows import DeliveryRow, DeliveryStatus, WebhookRow
from probewise.store.unit_of_work import UnitOfWork


def subscribe(
    work: UnitOfWork, url: str, types: Collection[str], problems: list[str] | None
) -> WebhookRow:
    check_target(url, work.settings.webhook_allow)
    for type in (TEST_REINSTATED, CHECKPOINT):
        if scheme_of(url) == "mllp" and type in types:
            raise InputError(f"HL7 has no message for {type}", field="types")
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    webhook = webhooks.add(work.connection, url, secret, sorted(set(types)), problems)
    created = WebhookCreated(
        id=webhook.id, url=url.partition("?")[0], types=webhook.types, problems=problems
    )
    work.record(created)
    return webhook


def unsubscribe(work: UnitOfWork, webhook_id: int) -> None:
    webhooks.remove(work.connection, webhooks.get(work.connection, webhook_id).id)
    work.record(WebhookDeleted(id=webhook_id))


def list_webhooks(work: UnitOfWork) -> list[WebhookRow]:
    return webhooks.listing(work.connection)


def list_deliveries(
    work: UnitOfWork, webhook_id: int, *, status: DeliveryStatus | None, after: int, limit: int
) -> list[DeliveryRow]:
    webhook = webhooks.get(work.connection, webhook_id)
    return webhooks.deliveries_of(
        work.connection, webhook.id, status=status, after=after, limit=limit
    )


def retry_deliveries(work: UnitOfWork, webhook_id: int) -> WebhookRow:
    webhooks.try_again(work.connection, webhook_id)
    return webhooks.get(work.connection, webhook_id)
