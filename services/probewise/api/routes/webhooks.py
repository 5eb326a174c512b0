"""Webhook subscriptions, and their delivery logs."""

from datetime import datetime
from typing import Annotated, Literal, get_args

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from probewise.api.call import Call, Post
from probewise.api.guard import GuardedRoute, may
from probewise.api.paging import Limit, Number, Page, Position, page_of
from probewise.api.shapes import Body
from probewise.config.targets import check_target
from probewise.intake.desk import Desk
from probewise.store import webhooks
from probewise.store.keys import Slug

router = APIRouter(prefix="/v1/webhooks", tags=["webhooks"], route_class=GuardedRoute)
Kind = Literal[
    "probewise.order",
    "probewise.order.cancelled",
    "probewise.label",
    "probewise.label.changed",
    "probewise.referral",
]
DeliveryStatus = Literal["pending", "delivered", "failed"]
_ADMIN = may(all_problems=True)


class Subscription(Body):
    url: str = Field(max_length=2000)
    types: list[Kind] = Field(list(get_args(Kind)), min_length=1)
    problems: Annotated[list[Slug], Field(min_length=1)] | None = None


class Webhook(BaseModel):
    id: int
    url: str
    types: list[str]
    problems: list[str] | None
    created_at: datetime


class CreatedWebhook(Webhook):
    secret: str | None = Field(None, description="For checking signatures. Shown once.")


class Delivery(BaseModel):
    position: int = Field(description="In the feed.")
    type: str
    case_id: str
    sequence: int
    status: DeliveryStatus
    attempts: list[str] = Field(description="Each one's time and answer.")
    due_at: datetime


@router.post("", status_code=201, response_model=CreatedWebhook, **_ADMIN)
def subscribe(call: Post, wish: Subscription) -> Response:
    """From now on, matching messages are posted to the URL at least once."""
    check_target(wish.url, call.services.settings.webhook_allow)

    def work(desk: Desk) -> CreatedWebhook:
        made = webhooks.subscribe(
            desk.connection, wish.url, wish.types, wish.problems, call.sender.actor
        )
        return CreatedWebhook(**made._asdict())

    return call.write(work, status=201, secret={"secret"})


@router.get("", **_ADMIN)
def list_webhooks(call: Call) -> Page[Webhook]:
    with call.read() as connection:
        return Page(items=[Webhook(**row._asdict()) for row in webhooks.listing(connection)])


@router.delete("/{webhook_id}", status_code=204, **_ADMIN)
def unsubscribe(call: Post, webhook_id: Number) -> Response:
    def work(desk: Desk) -> Response:
        webhooks.unsubscribe(desk.connection, webhook_id, call.sender.actor)
        return Response(status_code=204)

    return call.write(work)


@router.get("/{webhook_id}/deliveries", **may("auditor", all_problems=True))
def list_deliveries(
    call: Call,
    webhook_id: Number,
    status: DeliveryStatus | None = None,
    after: Position = 0,
    limit: Limit = 100,
) -> Page[Delivery]:
    with call.read() as connection:
        rows = webhooks.log(
            connection,
            webhooks.get(connection, webhook_id).id,
            status=status,
            after=after,
            limit=limit + 1,
        )
    return page_of([Delivery(**row._asdict()) for row in rows], limit, lambda each: each.position)


@router.post("/{webhook_id}/retry", status_code=202, response_model=Webhook, **_ADMIN)
def retry_deliveries(call: Post, webhook_id: Number) -> Response:
    """Try now what is pending or has failed."""

    def work(desk: Desk) -> Webhook:
        webhooks.try_again(desk.connection, webhook_id)
        return Webhook(**webhooks.get(desk.connection, webhook_id)._asdict())

    return call.write(work, status=202)
