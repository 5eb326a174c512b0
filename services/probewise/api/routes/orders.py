"""The worklist, and stations' claims on it."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field

from probewise.api.call import Call, Post
from probewise.api.guard import READERS, SENDERS, GuardedRoute, may
from probewise.api.paging import Cursor, Limit, Page, page_of, parsed
from probewise.api.shapes import Body, Order
from probewise.cases.state import OrderStatus
from probewise.store.ids import split_order_id
from probewise.store.rows import OrderSearch
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.fields import Name
from probewise.usecases import orders

router = APIRouter(prefix="/v1/orders", tags=["orders"], route_class=GuardedRoute)
_WEEK = 604_800


class ListedOrder(Order):
    case_id: str
    problem: str
    reference: str | None
    station: str | None = Field(description="Who holds the lease now.")
    leased_until: datetime | None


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
    """List orders, those of the oldest cases first."""
    statuses = () if status == "any" else [status]
    wanted = OrderSearch(statuses=statuses, problem=problem, tests=test or ())
    with call.read() as work:
        rows = orders.search(work, wanted, after=parsed(after, split_order_id), limit=limit + 1)
    return page_of([ListedOrder.model_validate(row) for row in rows], limit, lambda order: order.id)


@router.post("/claim", response_model=Page[ListedOrder], **may(*SENDERS))
def claim_orders(call: Post, claim: Claim) -> Response:
    """Lease open orders that no other station holds."""

    def lease_free(work: UnitOfWork) -> Page[ListedOrder]:
        rows = orders.claim(
            work, claim.problem, claim.tests, claim.station, claim.lease_seconds, claim.limit
        )
        return Page(items=[ListedOrder.model_validate(row) for row in rows])

    return call.write(lease_free)


@router.post("/{order_id}/lease", response_model=ListedOrder, **may(*SENDERS))
def lease_order(call: Post, order_id: str, lease: Lease) -> Response:
    """Claim this order, extend the lease on it, or give it back."""

    def lease_this(work: UnitOfWork) -> ListedOrder:
        row = orders.lease(work, order_id, lease.station, lease.lease_seconds)
        return ListedOrder.model_validate(row)

    return call.write(lease_this)
