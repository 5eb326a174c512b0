"""Cases: opening, reading and searching them, and what people do to them."""

import json
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from probewise.api.call import Call, Post, as_json, with_body
from probewise.api.guard import READERS, SENDERS, GuardedRoute, may, require
from probewise.api.idempotency import REPLAYED
from probewise.api.paging import Limit, Page, Position, page_of, parsed
from probewise.api.shapes import Because, Body, Case, HistoryEvent
from probewise.api.waiting import Wait, case_after, wait_until_decided
from probewise.cases import state
from probewise.intake.messages import Moment, Opening, Sent
from probewise.intake.stages import Receipt
from probewise.store.ids import as_case_id
from probewise.store.rows import Answer, CaseSearch, StoredCase
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.fields import Category, Name
from probewise.usecases import cases

router = APIRouter(prefix="/v1/cases", tags=["cases"], route_class=GuardedRoute)


class Filters(Body):
    problem: str | None = None
    reference: str | None = None
    reference_contains: Name | None = Field(None, description="In any letter case.")
    status: state.Status | None = None
    label: str | None = None
    outcome: str | None = None
    with_outcome: bool = Field(False, description="Cases that have any outcome.")
    missed: bool | None = Field(None, description="Whether its label differs from its outcome.")
    answer: Answer | None = Field(
        None,
        description="Cases that have ended with `any` answer, with the model's `own`, or with one "
        "of the model's that `missed` the outcome, whatever their label is now.",
    )
    model_version: int | None = Field(None, ge=1, le=2**31 - 1)
    test: str | None = Field(None, description="Cases for which this test was ordered.")
    actor: str | None = Field(None, description="Cases with an event by this actor.")
    flagged: bool | None = None
    fully_tested: bool | None = None
    set_aside: bool | None = None
    rehearsal: bool | None = None
    on_trial: int | None = Field(None, ge=1, le=2**31 - 1, description="A model's version.")
    opened_from: Moment | None = None
    opened_before: Moment | None = None
    after: str | None = Field(None, description="The `next` of the page before.")
    limit: int = Field(100, ge=1, le=1000)

    def search(self) -> CaseSearch:
        return CaseSearch(**self.model_dump(exclude={"after", "limit"}))


class NewLabel(Because):
    label: Category


class NewOrder(Because):
    test: Name


class Confirmation(Because):
    attribute: Name
    value: Sent = Field(description="As the case has it now, in the declared unit.")


class Outcome(Body):
    label: Category = Field(description="The true label.")


@router.post("", status_code=201, response_model=Case, **may(*SENDERS))
async def open_case(call: Post, opening: Opening, wait: Wait = 0) -> Response:
    """Open a case.

    A reference that another case holds gets 409, with that case's id in `case_id`.
    """

    def locate(receipt: Receipt) -> Response:
        assert receipt.opened
        response = as_json(Case.of(StoredCase(receipt.opened)), 201)
        response.headers["Location"] = f"/v1/cases/{receipt.opened.id}"
        return response

    return await _once_decided(call, await call.take_in(opening, locate), wait)


@router.get("", **may(*READERS))
def search_cases(call: Call, filters: Annotated[Filters, Query()]) -> Page[Case]:
    """List the cases that match, newest first."""
    wanted = filters.search()
    before = parsed(filters.after, as_case_id)
    with call.read() as work:
        found = cases.summaries(work, wanted, before=before, limit=filters.limit + 1)
        found = work.whole_where_possible(found)
    return page_of([Case.of(stored) for stored in found], filters.limit, lambda case: case.id)


@router.get("/{case_id}", **may(*READERS, "instrument"))
async def get_case(
    call: Call,
    case_id: str,
    wait: Wait = 0,
    at: Annotated[Moment | None, Query(description="The case as it stood then.")] = None,
) -> Case:
    if at is None:
        return Case.of(await wait_until_decided(call, case_id, wait))
    require(call.key, READERS)
    return await run_in_threadpool(_case_at, call, case_id, at)


def _case_at(call: Call, case_id: str, moment: Moment) -> Case:
    with call.read() as work:
        return Case.of(cases.case_as_it_stood(work, case_id, moment))


@router.get("/{case_id}/events", **may(*READERS))
def get_history(
    call: Call, case_id: str, after: Position = 0, limit: Limit = 1000
) -> Page[HistoryEvent]:
    with call.read() as work:
        found = cases.history(work, case_id, after=after, limit=limit + 1)
    return page_of([HistoryEvent.of(event) for event in found], limit, lambda event: event.sequence)


@router.post("/{case_id}/label", status_code=202, response_model=Case, **may("operator"))
async def give_label(call: Post, case_id: str, given: NewLabel, wait: Wait = 0) -> Response:
    """Label a referred case, override a label, or confirm a flagged one. It then stands."""
    return await _queued(
        call, wait, lambda work: cases.give_label(work, case_id, given.label, given.reason)
    )


@router.post("/{case_id}/orders", status_code=202, response_model=Case, **may("operator"))
async def add_order(call: Post, case_id: str, given: NewOrder, wait: Wait = 0) -> Response:
    return await _queued(
        call, wait, lambda work: cases.add_order(work, case_id, given.test, given.reason)
    )


@router.post("/{case_id}/confirm", status_code=202, response_model=Case, **may("operator"))
async def confirm_value(call: Post, case_id: str, given: Confirmation, wait: Wait = 0) -> Response:
    """Vouch for an unusual value. A case that was referred because of it then goes on."""
    return await _queued(call, wait, lambda work: cases.confirm_value(work, case_id, **dict(given)))


@router.post("/{case_id}/cancel", status_code=202, response_model=Case, **may("operator"))
async def cancel_case(call: Post, case_id: str, given: Because, wait: Wait = 0) -> Response:
    return await _queued(call, wait, lambda work: cases.cancel(work, case_id, given.reason))


@router.post("/{case_id}/outcome", status_code=202, response_model=Case, **may(*SENDERS))
async def post_outcome(call: Post, case_id: str, given: Outcome, wait: Wait = 0) -> Response:
    return await _queued(call, wait, lambda work: cases.record_outcome(work, case_id, given.label))


@router.post("/{case_id}/retry", status_code=202, response_model=Case, **may("operator"))
async def retry_case(call: Post, case_id: str, wait: Wait = 0) -> Response:
    """Give a quarantined case back to the workers."""
    return await _queued(call, wait, lambda work: cases.retry(work, case_id))


async def _queued(call: Post, wait: float, request: Callable[[UnitOfWork], StoredCase]) -> Response:
    response = await run_in_threadpool(call.write, lambda work: Case.of(request(work)), status=202)
    return await _once_decided(call, response, wait)


async def _once_decided(call: Post, response: Response, wait: float) -> Response:
    """Answer with the case, once it is decided or `wait` is up.

    `response` holds the case as it stood when the request was first committed.
    """
    if not wait:
        return response
    case_id, is_new = json.loads(bytes(response.body))["id"], REPLAYED not in response.headers
    case = await case_after(call, case_id, wait, is_new=is_new)
    return with_body(response, case) if case else response
