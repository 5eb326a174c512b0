"""Delivers webhooks. Each has a thread of its own, so a dead receiver delays only itself."""

import json
from datetime import UTC, datetime
from threading import Thread

import httpx
import structlog
from standardwebhooks import Webhook

from probewise.bootstrap import Services
from probewise.cases.chain import instant
from probewise.config.targets import check_target
from probewise.errors import InputError
from probewise.store import database, webhooks
from probewise.store.rows import WebhookRow

_log = structlog.get_logger(__name__)
_TIMEOUT_SECONDS = 10
_LEASE_SECONDS = 45  # outlasts an attempt
_LONGEST_PAUSE = 3600
_MOST_ATTEMPTS = 84  # about three days


def start_deliveries(services: Services) -> None:
    with services.engine.begin() as connection:
        leased = webhooks.lease_those_with_work(connection, _LEASE_SECONDS)
    for webhook in leased:
        Thread(target=_deliver_due, args=(services, webhook), daemon=True).start()


def _deliver_due(services: Services, webhook: WebhookRow) -> None:
    """Until none is due, or one fails: a receiver that is down gets one attempt a second."""
    engine = services.engine
    try:
        with httpx.Client(timeout=_TIMEOUT_SECONDS, follow_redirects=False) as http:
            while True:
                with engine.begin() as connection:
                    due = webhooks.next_due(connection, webhook.id)
                    webhooks.keep_busy(connection, webhook.id, _LEASE_SECONDS if due else 0)
                if due is None:
                    return
                now, count = datetime.now(UTC), len(due.attempts) + 1
                delivered, answer = _send(
                    http, webhook, due.body, now, services.settings.webhook_allow
                )
                status = (
                    "delivered" if delivered else "failed" if count >= _MOST_ATTEMPTS else "pending"
                )
                pause = min(2 ** (count - 1), _LONGEST_PAUSE)
                with engine.begin() as connection:
                    webhooks.note_attempt(
                        connection,
                        webhook.id,
                        due.position,
                        status,
                        f"{instant(now)} {answer}",
                        pause,
                    )
                    if not delivered:
                        webhooks.keep_busy(connection, webhook.id, 1)
                        return
    except database.OUTAGES:  # the lease runs out, and the delivery is made again
        _log.warning("could not log a delivery", webhook_id=webhook.id)


def _send(
    http: httpx.Client, webhook: WebhookRow, body: str, now: datetime, allowed: str
) -> tuple[bool, str]:
    message_id = json.loads(body)["id"].replace(".", "_")  # the signed text is split at dots
    headers = {
        "Content-Type": "application/cloudevents+json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(webhook.secret).sign(message_id, now, body),
    }
    try:
        check_target(webhook.url, allowed)  # the list may have changed since the subscription
        with http.stream("POST", webhook.url, content=body, headers=headers) as response:
            return response.is_success, f"HTTP {response.status_code}"
    except InputError as error:
        return False, str(error)
    except httpx.HTTPError as error:
        return False, type(error).__name__
