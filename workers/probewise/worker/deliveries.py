"""Delivers messages to subscribers. Each has a thread of its own, so a dead one delays no other."""

import asyncio
import json
import random
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime
from threading import Thread
from typing import NamedTuple

import structlog

from probewise.bootstrap import THE_SERVICE, Services
from probewise.cases.announcements import replaces
from probewise.cases.history.chain import instant
from probewise.config.targets import check_target, scheme_of
from probewise.errors import InputError
from probewise.store import webhooks
from probewise.store.connection import database
from probewise.store.rows import DeliveryRow, DeliveryStatus, WebhookRow

_log = structlog.get_logger(__name__)
_LEASE_MARGIN = 35  # seconds by which a lease outlasts an attempt
_LONGEST_PAUSE = 3600
_MOST_ATTEMPTS = 84  # about three days
_JITTER = 0.2


class DeliveryAttempt(NamedTuple):
    status: DeliveryStatus
    answer: str  # for the log
    wait_seconds: float = 0  # that the subscriber asks for, before any message
    is_gone: bool = False  # it wants no more messages


Sender = Callable[[Services, WebhookRow, DeliveryRow], Awaitable[DeliveryAttempt]]
Senders = Mapping[str, Sender]
"""By the scheme of the subscriber's URL."""


def start_deliveries(services: Services, senders: Senders) -> None:
    with services.read(THE_SERVICE) as work:
        if not webhooks.exist(work.connection):
            return
    with services.engine.begin() as connection:
        leased = webhooks.lease_those_with_work(connection, _lease_seconds(services))
    for webhook in leased:
        send = senders[scheme_of(webhook.url)]
        Thread(target=_deliver_due, args=(services, webhook, send), daemon=True).start()


def pause_after(attempts: int) -> float:
    """Return the pause before a delivery's next attempt, which doubles with each.

    The jitter keeps messages that failed together from coming back together.
    """
    longest = min(2.0 ** min(attempts - 1, 20), _LONGEST_PAUSE)
    return longest * random.uniform(1 - _JITTER, 1)


def _lease_seconds(services: Services) -> float:
    return services.settings.delivery_seconds + _LEASE_MARGIN


def _deliver_due(services: Services, webhook: WebhookRow, send: Sender) -> None:
    """Deliver a webhook's messages until none is due, or one fails.

    So a subscriber that is down gets one attempt a second.
    """
    try:
        with asyncio.Runner() as runner:
            while due := _next_due(services, webhook):
                began = datetime.now(UTC)
                attempt = runner.run(_attempt(services, webhook, due, send))
                _note(services, webhook, due, attempt, began)
                if attempt.status != "delivered":
                    return
    except database.OUTAGES:  # the lease runs out, and the delivery is made again
        _log.warning("could not log a delivery", webhook_id=webhook.id)


def _next_due(services: Services, webhook: WebhookRow) -> DeliveryRow | None:
    with services.engine.begin() as connection:
        due = webhooks.next_due(connection, webhook)
        webhooks.keep_busy(connection, webhook.id, _lease_seconds(services) if due else 0)
    return due


async def _attempt(
    services: Services, webhook: WebhookRow, due: DeliveryRow, send: Sender
) -> DeliveryAttempt:
    settings = services.settings
    if _is_overtaken(services, webhook, due):
        return DeliveryAttempt("delivered", "not sent, since a later message has replaced it")
    try:
        check_target(webhook.url, settings.webhook_allow)  # the list may have changed
        async with asyncio.timeout(settings.delivery_seconds):
            return await send(services, webhook, due)
    except InputError as error:
        return DeliveryAttempt("pending", str(error))
    except TimeoutError:
        return DeliveryAttempt("pending", f"no answer within {settings.delivery_seconds:g} s")


def _is_overtaken(services: Services, webhook: WebhookRow, due: DeliveryRow) -> bool:
    """Tell whether sending a message again would undo a later one, such as its correction."""
    if not (due.attempts and due.case_id):  # first attempts are made in the order of the feed
        return False
    with services.read(THE_SERVICE) as work:
        later = webhooks.sent_after(work.connection, webhook.id, due)
    return any(replaces(json.loads(body), json.loads(due.body)) for body in later)


def _note(
    services: Services,
    webhook: WebhookRow,
    due: DeliveryRow,
    attempt: DeliveryAttempt,
    began: datetime,
) -> None:
    count = len(due.attempts) + 1
    is_given_up = attempt.status == "pending" and count >= _MOST_ATTEMPTS
    status, line = "failed" if is_given_up else attempt.status, f"{instant(began)} {attempt.answer}"
    # The log is pruned by this time, and a failure must not outlast the message that replaces it.
    pause = max(pause_after(count), attempt.wait_seconds) if status == "pending" else 0
    with services.engine.begin() as connection:
        webhooks.note_attempt(connection, webhook.id, due.position, status, line, pause)
        if attempt.status != "delivered":
            webhooks.keep_busy(connection, webhook.id, 1)
            webhooks.hold_back(connection, webhook.id, attempt.wait_seconds, stop=attempt.is_gone)
