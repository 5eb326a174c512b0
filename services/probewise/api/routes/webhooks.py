"""Webhook subscriptions, and their delivery logs."""

from datetime import datetime
from typing import Annotated, Literal, get_args

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from probewise.api.call import Call, Post
from probewise.api.guard import GuardedRoute, may
from probewise.api.paging import Limit, Number, Page, Position, page_of
from probewise.api.shapes import Body
from probewise.store.rows import DeliveryStatus
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import webhooks
from probewise.usecases.keys import Slug

router = APIRouter(prefix="/v1/webhooks", tags=["webhooks"], route_class=GuardedRoute)
AboutCases = Literal[
    "probewise.order",
    "probewise.order.cancelled",
    "probewise.label",
    "probewise.label.changed",
    "probewise.referral",
    "probewise.withdrawal",
]
Kind = Literal[AboutCases, "probewise.test.reinstated", "probewise.checkpoint"]
_ADMIN = may(all_problems=True)


class Subscription(Body):
    url: str = Field(max_length=2000, description="http, https, or mllp for HL7 messages.")
    types: list[Kind] = Field(list(get_args(AboutCases)), min_length=1)
    problems: Annotated[list[Slug], Field(min_length=1)] | None = None


class Webhook(BaseModel):
    id: int
    url: str
    types: list[str]
    problems: list[str] | None
    created_at: datetime
    stopped_at: datetime | None = Field(description="When it answered 410. `retry` resumes it.")


class CreatedWebhook(Webhook):
    secret: str | None = Field(None, description="For checking signatures. Shown once.")


class Delivery(BaseModel):
    position: int = Field(description="It rises with the messages, but is no cursor of the feed.")
    type: str
    case_id: str | None
    sequence: int | None = Field(description="Of the case's event, if it announces one.")
    status: DeliveryStatus
    attempts: list[str] = Field(description="Each one's time and answer.")
    due_at: datetime


@router.post("", status_code=201, response_model=CreatedWebhook, **_ADMIN)
def subscribe(call: Post, wanted: Subscription) -> Response:
    """Subscribe a URL to messages.

    From now on, matching messages are posted to the URL at least once.
    """

    def add(work: UnitOfWork) -> CreatedWebhook:
        added = webhooks.subscribe(work, wanted.url, wanted.types, wanted.problems)
        return CreatedWebhook(**added._asdict())

    return call.write(add, status=201, secret={"secret"})


@router.get("", **_ADMIN)
def list_webhooks(call: Call) -> Page[Webhook]:
    with call.read() as work:
        return Page(items=[Webhook(**row._asdict()) for row in webhooks.list_webhooks(work)])


@router.delete("/{webhook_id}", status_code=204, **_ADMIN)
def unsubscribe(call: Post, webhook_id: Number) -> Response:
    def remove(work: UnitOfWork) -> Response:
        webhooks.unsubscribe(work, webhook_id)
        return Response(status_code=204)

    return call.write(remove)


@router.get("/{webhook_id}/deliveries", **may("auditor", all_problems=True))
def list_deliveries(
    call: Call,
    webhook_id: Number,
    status: DeliveryStatus | None = None,
    after: Position = 0,
    limit: Limit = 100,
) -> Page[Delivery]:
    with call.read() as work:
        rows = webhooks.list_deliveries(
            work, webhook_id, status=status, after=after, limit=limit + 1
        )
    return page_of([Delivery(**row._asdict()) for row in rows], limit, lambda each: each.position)


@router.post("/{webhook_id}/retry", status_code=202, response_model=Webhook, **_ADMIN)
def retry_deliveries(call: Post, webhook_id: Number) -> Response:
    """Try now the deliveries that are pending or have failed."""
    return call.write(
        lambda work: Webhook(**webhooks.retry_deliveries(work, webhook_id)._asdict()), status=202
    )
