"""The worklist, and stations' claims on it."""

from datetime import datetime
from typing import Annotated, Literal, Self

from fastapi import APIRouter, Query, Response
from pydantic import Field

from probewise.api.call import Call, Post
from probewise.api.guard import READERS, SENDERS, GuardedRoute, may
from probewise.api.paging import Cursor, Limit, Page, page_of, parsed
from probewise.api.shapes import Body, Order
from probewise.cases.state import OrderStatus
from probewise.intake import people
from probewise.intake.desk import Desk
from probewise.learn.problem import Name
from probewise.store import orders
from probewise.store.database import Record
from probewise.store.ids import split_order_id

router = APIRouter(prefix="/v1/orders", tags=["orders"], route_class=GuardedRoute)
_WEEK = 604_800


class ListedOrder(Order):
    case_id: str
    problem: str
    reference: str | None
    station: str | None = Field(description="Who holds the lease now.")
    leased_until: datetime | None

    @classmethod
    def of(cls, row: Record) -> Self:
        return cls(id=f"{row.case_id}.{row.sequence}", **row._asdict())


class Lease(Body):
    station: Name
    lease_seconds: float = Field(300, ge=0, le=_WEEK, description="0 gives the order back.")


class Claim(Body):
    station: Name
    problem: Name
    tests: list[Name] = Field([], description="Those that the station can run; all by default.")
    limit: int = Field(1, ge=1, le=1000)
    lease_seconds: float = Field(300, gt=0, le=_WEEK)


@router.get("", **may(*READERS, "instrument"))
def list_orders(
    call: Call,
    problem: str | None = None,
    test: Annotated[list[str] | None, Query()] = None,
    status: OrderStatus | Literal["any"] = "open",
    after: Cursor = None,
    limit: Limit = 100,
) -> Page[ListedOrder]:
    """The oldest cases' orders first."""
    with call.read() as connection:
        rows = orders.worklist(
            connection,
            call.scope,
            statuses=() if status == "any" else [status],
            problem=problem,
            tests=test or (),
            after=parsed(after, split_order_id),
            limit=limit + 1,
        )
    return page_of([ListedOrder.of(row) for row in rows], limit, lambda order: order.id)


@router.post("/claim", response_model=Page[ListedOrder], **may(*SENDERS))
def claim_orders(call: Post, claim: Claim) -> Response:
    """Lease open orders that no other station holds."""

    def work(desk: Desk) -> Page[ListedOrder]:
        rows = people.claim(
            desk,
            claim.station,
            claim.lease_seconds,
            claim.problem,
            claim.tests,
            claim.limit,
            call.sender,
        )
        return Page(items=[ListedOrder.of(row) for row in rows])

    return call.write(work)


@router.post("/{order_id}/lease", response_model=ListedOrder, **may(*SENDERS))
def lease_order(call: Post, order_id: str, lease: Lease) -> Response:
    """Claim this order, extend the lease on it, or give it back."""
    return call.write(
        lambda desk: ListedOrder.of(
            people.lease(desk, order_id, lease.station, lease.lease_seconds, call.sender)
        )
    )
