"""Sends orders, cancellations and labels to a subscriber over MLLP, and reads its ACKs."""

import asyncio
import json
from contextlib import closing, suppress
from urllib.parse import parse_qsl, urlsplit

from probewise.bootstrap import THE_SERVICE, Services
from probewise.cases.announcements import ORDER, ORDER_CANCELLED
from probewise.connectors import outgoing
from probewise.connectors.hl7.batches import body_of
from probewise.connectors.hl7.outgoing import Route, label_message, order_message
from probewise.connectors.hl7.refusals import refusal_by_code, refusal_in
from probewise.connectors.hl7.structure import Structure, order_groups
from probewise.connectors.hl7.syntax import FRAME_END, Segment, framed, header_of, segments_of
from probewise.errors import InputError
from probewise.store.access import ALL_PROBLEMS, Caller
from probewise.store.rows import DeliveryRow, WebhookRow
from probewise.usecases import orders
from probewise.worker.deliveries import DeliveryAttempt

_MOST_REJECTIONS = 5  # a rejection may be the peer's passing fault; all later messages wait for it
_SECOND_ANSWER_SECONDS = 0.5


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
            answer = await _answer_to(message, reader)
        groups = order_groups(answer, Structure())
    except (OSError, EOFError, asyncio.LimitOverrunError) as error:
        return DeliveryAttempt("pending", type(error).__name__)
    except InputError as error:
        return DeliveryAttempt("pending", str(error))
    code = _acknowledgement(answer).get(1).upper()[:2]  # its free text may name the patient
    refusals = filter(None, map(refusal_in, groups))
    if due.type == ORDER and (refusal := next(refusals, None)):
        _end_order(services, due, answer[0], refusal)
        return DeliveryAttempt("failed", f"ACK {code} {refusal}")
    if code in ("AA", "CA"):
        return DeliveryAttempt("delivered", f"ACK {code}")
    rejections = 1 + sum(" ACK " in attempt for attempt in due.attempts)
    is_final = code == "AE" or rejections >= _MOST_REJECTIONS
    refusal = refusal_by_code(answer) or "The lab system did not accept it."
    if due.type == ORDER and is_final:
        _end_order(services, due, answer[0], refusal)
    return DeliveryAttempt("failed" if is_final else "pending", f"ACK {code} {refusal}")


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


async def _answer_to(message: str, reader: asyncio.StreamReader) -> list[Segment]:
    """Read the answer to a message.

    A `CA` only says that it has arrived, so an answer that follows at once takes its place.
    """
    answer = _parsed_answer(message, await reader.readuntil(FRAME_END))
    if _acknowledgement(answer).get(1).upper() == "CA":
        with suppress(OSError, EOFError, asyncio.LimitOverrunError, InputError):
            async with asyncio.timeout(_SECOND_ANSWER_SECONDS):
                answer = _parsed_answer(message, await reader.readuntil(FRAME_END))
    return answer


def _parsed_answer(message: str, frame: bytes) -> list[Segment]:
    ours, theirs = header_of(message.encode().split(b"\r")), body_of(frame).messages
    assert ours
    segments = segments_of(theirs[0] if theirs else [])
    if not any(each.name == "MSA" and each.get(2) == ours.get(10) for each in segments):
        raise InputError("the answer does not acknowledge this message")
    return segments


def _acknowledgement(answer: list[Segment]) -> Segment:
    return next(each for each in answer if each.name == "MSA")


def _end_order(services: Services, due: DeliveryRow, header: Segment, reason: str) -> None:
    """End a refused order before its delivery is logged, so that a crash between loses nothing."""
    order_id = json.loads(due.body)["data"]["order_id"]
    lab = Caller(f"mllp:{header.get(3)[:200]}", ALL_PROBLEMS)
    services.write(
        lab, lambda work: orders.refuse(work, [orders.get_order(work, order_id)], reason)
    )
