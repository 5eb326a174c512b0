"""Sends orders, cancellations and labels to a subscriber over MLLP, and reads its ACKs."""

import asyncio
import json
from contextlib import closing
from urllib.parse import parse_qsl, urlsplit

from probewise.bootstrap import THE_SERVICE, Services
from probewise.cases.announcements import ORDER, ORDER_CANCELLED
from probewise.connectors import outgoing
from probewise.connectors.hl7.batches import body_of
from probewise.connectors.hl7.outgoing import Route, label_message, order_message
from probewise.connectors.hl7.syntax import FRAME_END, framed, header_of, segments_of
from probewise.errors import InputError
from probewise.store.rows import DeliveryRow, WebhookRow
from probewise.worker.deliveries import DeliveryAttempt

_MOST_REJECTIONS = 5  # a rejection may be the peer's passing fault; all later messages wait for it


async def send(services: Services, subscriber: WebhookRow, due: DeliveryRow) -> DeliveryAttempt:
    url = urlsplit(subscriber.url)
    query = dict(parse_qsl(url.query))
    receiver = query.get("application", ""), query.get("facility", "")
    message = _message(services, due, Route(services.settings.hl7_processing_id, *receiver))
    if message is None:
        return DeliveryAttempt("delivered", "not sent, since the order has ended")
    try:
        reader, writer = await asyncio.open_connection(url.hostname, url.port)
        with closing(writer):
            writer.write(framed(message.encode()))
            code, text = _acknowledgement(message, await reader.readuntil(FRAME_END))
    except (OSError, EOFError, asyncio.LimitOverrunError) as error:
        return DeliveryAttempt("pending", type(error).__name__)
    except InputError as error:
        return DeliveryAttempt("pending", str(error))
    if code in ("AA", "CA"):
        return DeliveryAttempt("delivered", f"ACK {code}")
    rejections = 1 + sum(" ACK " in attempt for attempt in due.attempts)
    is_final = code == "AE" or rejections >= _MOST_REJECTIONS
    return DeliveryAttempt("failed" if is_final else "pending", f"ACK {code} {text}".strip())


def _message(services: Services, due: DeliveryRow, route: Route) -> str | None:
    """Write the HL7 message for a delivery.

    Return None for an order that must not be run any more, and whose cancellation may not follow.
    """
    announced = json.loads(due.body)
    if due.type not in (ORDER, ORDER_CANCELLED):
        return label_message(announced, route)
    with services.read(THE_SERVICE) as work:
        coded = outgoing.coded_order(work, announced["data"]["order_id"])
    if due.type == ORDER_CANCELLED:
        return order_message(coded, route, "CA")
    status = coded.order.status
    is_needless = status == "fulfilled" or (status != "open" and due.attempts)
    return None if is_needless else order_message(coded, route, "NW")


def _acknowledgement(message: str, frame: bytes) -> tuple[str, str]:
    """Read the code and the text of the ACK for `message`."""
    ours, theirs = header_of(message.encode().split(b"\r")), body_of(frame).messages
    assert ours
    for segment in segments_of(theirs[0] if theirs else []):
        if segment.name == "MSA" and segment.get(2) == ours.get(10):
            return segment.get(1).upper()[:2], segment.get(3)[:200]
    raise InputError("the answer does not acknowledge this message")
