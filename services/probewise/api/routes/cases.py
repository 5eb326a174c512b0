"""Cases: opening, reading and searching them, and what people do to them."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from probewise.api.call import Call, Post, as_json
from probewise.api.guard import READERS, SENDERS, GuardedRoute, may, require
from probewise.api.paging import Limit, Page, Position, page_of, parsed
from probewise.api.shapes import Because, Body, Case, HistoryEvent
from probewise.api.waiting import wait_until_decided
from probewise.cases import state
from probewise.intake.messages import Moment, Opening
from probewise.learn.problem import Category, Name
from probewise.store.ids import as_case_id
from probewise.store.rows import CaseSearch, StoredCase
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import cases

router = APIRouter(prefix="/v1/cases", tags=["cases"], route_class=GuardedRoute)
_LONGEST_WAIT = 120


class Filters(Body):
    problem: str | None = None
    reference: str | None = None
    reference_contains: Name | None = Field(None, description="In any letter case.")
    status: state.Status | None = None
    label: str | None = None
    model_version: int | None = Field(None, ge=1, le=2**31 - 1)
    test: str | None = Field(None, description="Cases for which this test was ordered.")
    actor: str | None = Field(None, description="Cases with an event by this actor.")
    flagged: bool | None = None
    fully_tested: bool | None = None
    set_aside: bool | None = None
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


class Outcome(Body):
    label: Category = Field(description="The true label.")


@router.post("", status_code=201, response_model=Case, **may(*SENDERS))
def open_case(call: Post, opening: Opening) -> Response:
    """A reference that another case holds gets 409, with that case's id in `case_id`."""

    def open_and_locate(work: UnitOfWork) -> Response:
        case = Case.of(cases.open_case(work, opening))
        response = as_json(case, 201)
        response.headers["Location"] = f"/v1/cases/{case.id}"
        return response

    return call.write(open_and_locate)


@router.get("", **may(*READERS))
def search_cases(call: Call, filters: Annotated[Filters, Query()]) -> Page[Case]:
    """Newest first."""
    wanted = filters.search()
    before = parsed(filters.after, as_case_id)
    with call.read() as work:
        found = cases.search(work, wanted, before=before, limit=filters.limit + 1)
    return page_of([Case.of(stored) for stored in found], filters.limit, lambda case: case.id)


@router.get("/{case_id}", **may(*READERS, "instrument"))
async def get_case(
    call: Call,
    case_id: str,
    wait: Annotated[
        float,
        Query(
            ge=0,
            allow_inf_nan=False,
            description=f"Seconds to wait while it is deciding; cut to {_LONGEST_WAIT}.",
        ),
    ] = 0,
    at: Annotated[Moment | None, Query(description="The case as it stood then.")] = None,
) -> Case:
    if at is None:
        return Case.of(await wait_until_decided(call, case_id, min(wait, _LONGEST_WAIT)))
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
def give_label(call: Post, case_id: str, given: NewLabel) -> Response:
    """Label a referred case, override a label, or confirm a flagged one. It then stands."""
    return _queued(call, lambda work: cases.give_label(work, case_id, given.label, given.reason))


@router.post("/{case_id}/orders", status_code=202, response_model=Case, **may("operator"))
def add_order(call: Post, case_id: str, given: NewOrder) -> Response:
    return _queued(call, lambda work: cases.add_order(work, case_id, given.test, given.reason))


@router.post("/{case_id}/cancel", status_code=202, response_model=Case, **may("operator"))
def cancel_case(call: Post, case_id: str, given: Because) -> Response:
    return _queued(call, lambda work: cases.cancel(work, case_id, given.reason))


@router.post("/{case_id}/outcome", status_code=202, response_model=Case, **may(*SENDERS))
def post_outcome(call: Post, case_id: str, given: Outcome) -> Response:
    return _queued(call, lambda work: cases.record_outcome(work, case_id, given.label))


@router.post("/{case_id}/retry", status_code=202, response_model=Case, **may("operator"))
def retry_case(call: Post, case_id: str) -> Response:
    """Give a case that was set aside back to the workers."""
    return _queued(call, lambda work: cases.retry(work, case_id))


def _queued(call: Post, request: Callable[[UnitOfWork], StoredCase]) -> Response:
    return call.write(lambda work: Case.of(request(work)), status=202)
