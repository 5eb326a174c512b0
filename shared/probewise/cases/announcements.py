"""The CloudEvents that go out on the stream, on the feed and to webhooks."""

from typing import Any

from pydantic_core import to_json

from probewise.cases.events import Event
from probewise.cases.state import Case

SOURCE = "probewise"
ORDER = "probewise.order"
ORDER_CANCELLED = "probewise.order.cancelled"
LABEL = "probewise.label"
REFERRAL = "probewise.referral"
RECEIPT = "probewise.receipt"

ANNOUNCED = {
    "order": ORDER,
    "order.cancelled": ORDER_CANCELLED,
    "order.expired": ORDER_CANCELLED,
    "label": LABEL,
    "referral": REFERRAL,
}
"""The type of the message for each type of event that has one."""


def announcement(case: Case, event: Event) -> str:
    about = {"problem": case.problem, "reference": case.reference, "sequence": event.sequence}
    data = {"case_id": case.id, **about, **event.data}
    return cloud_event(event.id, ANNOUNCED[event.type], case.id, event.time, data)


def cloud_event(id: str, type: str, subject: str | None, time: str, data: dict[str, Any]) -> str:
    envelope = {"specversion": "1.0", "id": id, "source": SOURCE, "type": type, "time": time}
    if subject:
        envelope["subject"] = subject
    return to_json({**envelope, "datacontenttype": "application/json", "data": data}).decode()
