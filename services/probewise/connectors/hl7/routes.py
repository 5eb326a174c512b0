"""HL7 over HTTP."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel

from probewise.api.call import Call, Post
from probewise.api.guard import READERS, SENDERS, GuardedRoute, may
from probewise.api.paging import Cursor, Limit, Page, page_of, parsed
from probewise.cases.short_ids import short_id
from probewise.connectors import outgoing
from probewise.connectors.hl7.acknowledgements import Verdict, answers, codec_of_answer
from probewise.connectors.hl7.batches import Body, body_of
from probewise.connectors.hl7.outgoing import Route, order_message
from probewise.connectors.hl7.receiving import rejections, take_body
from probewise.store.ids import split_order_id
from probewise.store.rows import OrderSearch
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import orders

MEDIA_TYPE = "application/hl7-v2"
_TEXT = {MEDIA_TYPE: {"schema": {"type": "string"}}}
_ACKS: dict[str, Any] = {
    code: {"description": "An ACK.", "content": _TEXT} for code in ("200", "4XX", "503")
}


class _Hl7Route(GuardedRoute):
    def refusal(self, request: Request, error: Exception) -> Response:
        refusal = super().refusal(request, error)
        if request.method != "POST" or refusal.status_code in (401, 403):
            return refusal
        headers = {name: value for name, value in refusal.headers.items() if name == "retry-after"}
        body = body_of(getattr(request.state, "content", b""))
        return _acknowledged(body, rejections(body, error), refusal.status_code, headers)


def _acknowledged(
    body: Body, verdicts: list[Verdict], status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    """Answer with the ACKs.

    An HTTP answer without an ACK means success, so a failure gets one even if none is wanted.
    """
    content = b"".join(answers(body, verdicts, always_on_failure=True))
    if not content:
        return Response(status_code=204 if status == 200 else status)
    codec = codec_of_answer(next((each.header for each in verdicts if each.header), None))
    charset = codec.replace("iso8859", "iso-8859").replace("cp125", "windows-125")
    return Response(content, status, headers, f"{MEDIA_TYPE}; charset={charset}")


router = APIRouter(prefix="/hl7", tags=["hl7"], route_class=_Hl7Route)


class OrderMessage(BaseModel):
    order_id: str
    short_id: str
    message: str


@router.post(
    "",
    response_class=Response,
    **may(
        *SENDERS,
        requestBody={"content": _TEXT | {"text/plain": _TEXT[MEDIA_TYPE]}},
        responses=_ACKS | {"204": {"description": "MSH-15 and MSH-16 ask for no ACK."}},
    ),
)
def post_hl7(
    call: Post,
    problem: str | None = None,
    unfiltered: Annotated[
        bool | None, Query(description="Accept messages that hold only other tests.")
    ] = None,
) -> Response:
    """Post one HL7 message, several, or a batch.

    `problem` is needed where problems share references.
    """
    body = body_of(call.request.state.content)

    def take(work: UnitOfWork) -> Response:
        is_unfiltered = work.settings.hl7_unfiltered if unfiltered is None else unfiltered
        return _acknowledged(body, take_body(work, body, problem, is_unfiltered=is_unfiltered))

    return call.write(take)


@router.get("/orders", **may(*READERS, "instrument"))
def list_hl7_orders(
    call: Call,
    problem: str | None = None,
    test: Annotated[list[str] | None, Query()] = None,
    after: Cursor = None,
    limit: Limit = 100,
) -> Page[OrderMessage]:
    """List the open orders, each as an OML^O21."""
    wanted = OrderSearch(problem=problem, tests=test or ())
    with call.read() as work:
        rows = orders.search(work, wanted, after=parsed(after, split_order_id), limit=limit + 1)
        found = outgoing.with_codes(work, rows)
    route = Route(work.settings.hl7_processing_id)
    items = [
        OrderMessage(
            order_id=each.order.id,
            short_id=short_id(each.order.id),
            message=order_message(each, route),
        )
        for each in found
    ]
    return page_of(items, limit, lambda item: item.order_id)


@router.get(
    "/orders/{order_id}",
    response_class=Response,
    **may(*READERS, "instrument", responses={"200": {"content": _TEXT}}),
)
def get_hl7_order(call: Call, order_id: str) -> Response:
    """Get one order as an OML^O21, or its cancellation."""
    with call.read() as work:
        order = outgoing.coded_order(work, order_id)
    message = order_message(order, Route(work.settings.hl7_processing_id))
    return Response(message, media_type=f"{MEDIA_TYPE}; charset=utf-8")
