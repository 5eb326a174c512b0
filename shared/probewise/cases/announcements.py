"""The messages that go out on the stream, on the feed and to webhooks.

They have shapes of their own, so that a new field in an event does not become public by accident.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from pydantic_core import to_json

from probewise.cases import events
from probewise.cases.administration import TestReinstated
from probewise.cases.history.chain import ADMINISTRATION, Change, Event
from probewise.cases.short_ids import short_id
from probewise.cases.state import Case
from probewise.deciding.basis import Basis
from probewise.terms.money import money_text

SOURCE = "probewise"
ORDER = "probewise.order"
ORDER_CANCELLED = "probewise.order.cancelled"
LABEL = "probewise.label"
REFERRAL = "probewise.referral"
WITHDRAWAL = "probewise.withdrawal"
TEST_REINSTATED = "probewise.test.reinstated"
RECEIPT = "probewise.receipt"
REFUSAL = "probewise.refusal"
CHECKPOINT = "probewise.checkpoint"
ANSWERS = (LABEL, REFERRAL, WITHDRAWAL)
"""The types that say where a case stands. Each replaces the case's earlier ones."""


class OrderData(TypedDict):
    order_id: str
    short_id: str
    test: str
    attributes: list[str]
    price: str
    fees: dict[str, str]
    deadline: str | None
    attempt: int
    by: str
    reason: NotRequired[str]


class OrderCancelledData(TypedDict):
    order_id: str
    short_id: str
    test: str
    reason: str
    given_up: NotRequired[bool]  # if the order has expired, or the lab has refused it


class LabelData(TypedDict):
    label: str
    previous_label: str | None
    automatic: bool
    flagged: bool
    reason: str
    probabilities: dict[str, float] | None
    spent: str
    basis: NotRequired[Basis]
    bin: NotRequired[int]
    soft_bin: NotRequired[int]


class ReferralData(TypedDict):
    reason: str
    previous_label: str | None
    flagged: bool
    cause: NotRequired[str]


class WithdrawalData(TypedDict):
    reason: str
    previous_label: str | None  # None if it withdraws a referral
    superseded_by: str | None  # the rework, if it replaces the case's label


class TestReinstatedData(TypedDict):
    test: str
    limit: str


class ReceiptData(TypedDict):
    source: str | None
    id: str | None
    entry: str
    status: Literal["accepted", "repeat", "held"]
    reason: str | None
    held_id: int | None


class RefusalData(TypedDict):
    """The data of a refusal. It is no receipt, since a producer forgets an entry that has one."""

    source: str | None
    id: str | None
    entry: str
    reason: str


class CheckpointData(TypedDict):
    checkpoint: dict[str, Any]


_Data = (
    OrderData
    | OrderCancelledData
    | LabelData
    | ReferralData
    | WithdrawalData
    | TestReinstatedData
    | ReceiptData
    | RefusalData
    | CheckpointData
)


class Announcement(NamedTuple):
    type: str
    problem: str | None
    case_id: str | None
    sequence: int | None  # None if it announces no event of the case, as a receipt does
    body: str  # a CloudEvent

    @staticmethod
    def create(
        type: str,
        id: str,
        time: str,
        data: _Data,
        *,
        case_id: str | None,
        problem: str | None,
        reference: str | None,
        sequence: int | None = None,
    ) -> "Announcement":
        about = {"case_id": case_id, "problem": problem, "reference": reference}
        envelope: dict[str, Any] = {"specversion": "1.0", "id": id, "source": SOURCE, "type": type}
        envelope["time"] = time
        if case_id:
            envelope["subject"] = case_id
        envelope["datacontenttype"] = "application/json"
        envelope["data"] = {**about, "sequence": sequence, **data}
        return Announcement(type, problem, case_id, sequence, to_json(envelope).decode())


def announce(case: Case, event: Event) -> Announcement | None:
    """Build the message that announces an event, or return None if nobody needs to act on it."""
    message = _message_for(event.data)
    if message is None or _is_about_a_stations_order(case, event.data):
        return None
    type, data = message
    is_withdrawn = case.withdrawn_at is not None and event.sequence > case.withdrawn_at
    if is_withdrawn and type in ANSWERS:  # its rework speaks for the sample
        return None
    return Announcement.create(
        type,
        _message_id(type, event),
        event.time,
        data,
        case_id=case.id,
        problem=case.problem,
        reference=case.reference,
        sequence=None if event.case_id == ADMINISTRATION else event.sequence,
    )


def _message_id(type: str, event: Event) -> str:
    """Name a message so that no receiver takes it for a repeat of one that a restore has undone.

    After a restore, a sequence number is used again. An order's message has the order's id.
    """
    return event.id if type == ORDER else f"{event.id}.{event.hash[:12]}"


def event_id_in(message_id: str) -> str:
    """Find the id of the event that a message announces."""
    return ".".join(message_id.split(".")[:2])


def replaces(later: Mapping[str, Any], earlier: Mapping[str, Any]) -> bool:
    """Tell whether a message about a case outdates an earlier one about the same case."""
    if earlier["type"] == ORDER and later["type"] == ORDER_CANCELLED:
        return bool(later["data"]["order_id"] == earlier["data"]["order_id"])
    return earlier["type"] in ANSWERS and later["type"] in ANSWERS


def _is_about_a_stations_order(case: Case, change: Change) -> bool:
    """Tell whether a change is about an order that a station placed for itself.

    The station has dealt with it long ago, and nobody else must run it.
    """
    of_orders = events.OrderPlaced, events.OrderCancelled, events.OrderRefused
    if not (case.station and isinstance(change, of_orders)):
        return False
    order = case.order(change.order_id)
    return order is not None and order.by != "person"


def _message_for(change: Change) -> tuple[str, _Data] | None:
    match change:
        case events.OrderPlaced():
            order = OrderData(
                order_id=change.order_id,
                short_id=short_id(change.order_id),
                test=change.test,
                attributes=change.attributes,
                price=money_text(change.price),
                fees={fee: money_text(amount) for fee, amount in change.fees.items()},
                deadline=change.deadline,
                attempt=change.attempt,
                by=change.by,
            )
            if change.reason:
                order["reason"] = change.reason
            return ORDER, order
        case events.OrderCancelled() | events.OrderExpired() | events.OrderRefused():
            ended = OrderCancelledData(
                order_id=change.order_id,
                short_id=short_id(change.order_id),
                test=change.test,
                reason=change.reason,
            )
            if isinstance(change, events.OrderExpired):
                ended["given_up"] = change.given_up
            elif isinstance(change, events.OrderRefused):
                ended["given_up"] = True
            return ORDER_CANCELLED, ended
        case events.Labelled():
            label = LabelData(
                label=change.label,
                previous_label=change.previous_label,
                automatic=change.automatic,
                flagged=change.flagged,
                reason=change.reason,
                probabilities=change.probabilities,
                spent=money_text(change.spent),
            )
            if change.basis:
                label["basis"] = change.basis
            if change.bin is not None:
                label["bin"] = change.bin
            if change.soft_bin is not None:
                label["soft_bin"] = change.soft_bin
            return LABEL, label
        case events.Referred():
            referral = ReferralData(
                reason=change.reason, previous_label=change.previous_label, flagged=change.flagged
            )
            if change.cause:
                referral["cause"] = change.cause
            return REFERRAL, referral
        # Releases up to 0.2.0 announced neither of these, and their events lack the fields.
        case events.CaseCancelled() if change.previous_label or change.was_referred:
            return WITHDRAWAL, WithdrawalData(
                reason=change.reason, previous_label=change.previous_label, superseded_by=None
            )
        case events.CaseSuperseded() if change.previous_label:
            return WITHDRAWAL, WithdrawalData(
                reason=f"Superseded by case {change.by}.",
                previous_label=change.previous_label,
                superseded_by=change.by,
            )
        case TestReinstated():
            return TEST_REINSTATED, TestReinstatedData(test=change.test, limit=change.limit)
        case _:
            return None
