"""Posts one message to a webhook, signed as Standard Webhooks specifies."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from ssl import SSLContext

import httpx
from standardwebhooks import Webhook

from probewise.bootstrap import Services
from probewise.store.rows import DeliveryRow, WebhookRow
from probewise.worker.deliveries import DeliveryAttempt

_LONGEST_WAIT = 86_400


async def send(_: Services, webhook: WebhookRow, due: DeliveryRow) -> DeliveryAttempt:
    now = datetime.now(UTC)
    message_id = json.loads(due.body)["id"].replace(".", "_")  # the signed text is split at dots
    headers = {
        "Content-Type": "application/cloudevents+json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(webhook.secret).sign(message_id, now, due.body),
    }
    try:
        async with (
            httpx.AsyncClient(timeout=None, follow_redirects=False, verify=_tls()) as http,
            http.stream("POST", webhook.url, content=due.body, headers=headers) as response,
        ):
            answer = f"HTTP {response.status_code}"
    except httpx.HTTPError as error:
        return DeliveryAttempt("pending", type(error).__name__)
    if response.is_success:
        return DeliveryAttempt("delivered", answer)
    wait = seconds_to_wait(response.headers.get("retry-after", ""), datetime.now(UTC))
    return DeliveryAttempt(
        "pending", answer, wait, is_gone=response.status_code == httpx.codes.GONE
    )


def seconds_to_wait(retry_after: str, now: datetime) -> float:
    """Read a Retry-After header, which is a number of seconds or a date, as seconds to wait."""
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        if retry_after.strip().isdecimal():
            seconds = float(retry_after)
        else:
            time = parsedate_to_datetime(retry_after)
            seconds = (time.replace(tzinfo=time.tzinfo or UTC) - now).total_seconds()
    return min(max(seconds, 0), _LONGEST_WAIT)


@cache
def _tls() -> SSLContext:
    """Create the TLS context once, since loading the certificates takes longer than a delivery."""
    return httpx.create_ssl_context()
