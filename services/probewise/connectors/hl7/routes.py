"""HL7 over HTTP."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel

from probewise.api.call import Call, Post
from probewise.api.failures import explained
from probewise.api.guard import READERS, SENDERS, GuardedRoute, may
from probewise.api.paging import Cursor, Limit, Page, page_of, parsed
from probewise.connectors import outgoing
from probewise.connectors.delivery import deliver
from probewise.connectors.hl7 import replies
from probewise.connectors.hl7.results import groups_of
from probewise.connectors.hl7.syntax import segments_of
from probewise.errors import InputError
from probewise.store.ids import split_order_id
from probewise.store.rows import OrderSearch
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import orders

MEDIA_TYPE = "application/hl7-v2"
_TEXT = {MEDIA_TYPE: {"schema": {"type": "string"}}}
_ACKS = {code: {"description": "An ACK.", "content": _TEXT} for code in ("200", "4XX", "503")}


def take_message(work: UnitOfWork, content: bytes, problem: str | None) -> str:
    """The ACK, to be sent once the transaction has committed."""
    segments = segments_of(content)
    groups = groups_of(segments, work.settings.hl7_processing_id)
    return replies.acknowledgement(segments[0], deliver(work, groups, problem))


def rejection_of(content: bytes, error: Exception) -> str:
    header = None
    with suppress(InputError):
        header = segments_of(content)[0]
    return replies.rejection(header, explained(error)[0].detail)


class _Hl7Route(GuardedRoute):
    def refusal(self, request: Request, error: Exception) -> Response:
        refusal = super().refusal(request, error)
        if request.method != "POST" or refusal.status_code in (401, 403):
            return refusal
        headers = {name: value for name, value in refusal.headers.items() if name == "retry-after"}
        return _hl7(
            rejection_of(getattr(request.state, "content", b""), error),
            refusal.status_code,
            headers,
        )


def _hl7(message: str, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(message, status, headers, f"{MEDIA_TYPE}; charset=utf-8")


router = APIRouter(prefix="/hl7", tags=["hl7"], route_class=_Hl7Route)


class OrderMessage(BaseModel):
    order_id: str
    message: str


@router.post(
    "",
    response_class=Response,
    **may(
        *SENDERS,
        requestBody={"content": _TEXT | {"text/plain": _TEXT[MEDIA_TYPE]}},
        responses=_ACKS,
    ),
)
def post_hl7(call: Post, problem: str | None = None) -> Response:
    """An ORU^R01. `problem` is needed only where several problems share references."""
    return call.write(lambda work: _hl7(take_message(work, call.request.state.content, problem)))


@router.get("/orders", **may(*READERS, "instrument"))
def list_hl7_orders(
    call: Call,
    problem: str | None = None,
    test: Annotated[list[str] | None, Query()] = None,
    after: Cursor = None,
    limit: Limit = 100,
) -> Page[OrderMessage]:
    """The open orders, each as an OML^O21."""
    wanted = OrderSearch(problem=problem, tests=test or ())
    with call.read() as work:
        rows = orders.search(work, wanted, after=parsed(after, split_order_id), limit=limit + 1)
        found = outgoing.with_codes(work, rows)
    processing_id = work.settings.hl7_processing_id
    items = [
        OrderMessage(order_id=each.order.id, message=replies.order_message(each, processing_id))
        for each in found
    ]
    return page_of(items, limit, lambda item: item.order_id)


@router.get(
    "/orders/{order_id}",
    response_class=Response,
    **may(*READERS, "instrument", responses={"200": {"content": _TEXT}}),
)
def get_hl7_order(call: Call, order_id: str) -> Response:
    """One order as an OML^O21, or its cancellation."""
    with call.read() as work:
        order = outgoing.coded_order(work, order_id)
    return _hl7(replies.order_message(order, work.settings.hl7_processing_id))
