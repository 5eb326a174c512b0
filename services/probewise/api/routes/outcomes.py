"""Outcomes: the true labels of cases, as they become known."""

from typing import Annotated, Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field, SkipValidation

from probewise.api.call import Call, Post
from probewise.api.guard import READERS, SENDERS, GuardedRoute, may
from probewise.api.paging import Cursor, Limit, Page, parsed
from probewise.api.shapes import Body
from probewise.intake.messages import Moment
from probewise.store.ids import as_case_id
from probewise.store.rows import CaseSearch
from probewise.store.unit_of_work import UnitOfWork
from probewise.training.retraining.live_case import LiveCase
from probewise.usecases import learning, outcomes
from probewise.usecases.outcomes import OutcomeMessage

router = APIRouter(prefix="/v1/outcomes", tags=["outcomes"], route_class=GuardedRoute)


class Outcomes(Body):
    # Each item is validated on its own, so that one bad item does not stop the others.
    items: list[Annotated[OutcomeMessage, SkipValidation]]


class OutcomeAnswer(BaseModel):
    status: Literal["accepted", "repeat", "refused"]
    case_id: str | None
    replaces: str | None = Field(description="The other outcome that the case had.")
    reason: str | None


@router.post("", status_code=202, response_model=Page[OutcomeAnswer], **may(*SENDERS))
def post_outcomes(call: Post, batch: Outcomes) -> Response:
    """Record outcomes, and get an answer for each item.

    One that is refused is not kept: put it right and send it again.
    """

    def post(work: UnitOfWork) -> Page[OutcomeAnswer]:
        receipts = outcomes.post_outcomes(work, batch.items)
        return Page[OutcomeAnswer](items=[OutcomeAnswer(**each._asdict()) for each in receipts])

    return call.write(post, status=202)


@router.get("", **may(*READERS))
def list_outcomes(
    call: Call,
    problem: str,
    opened_from: Moment | None = None,
    opened_before: Moment | None = None,
    after: Cursor = None,
    limit: Limit = 1000,
) -> Page[LiveCase]:
    """List labelled and referred cases with an outcome, newest first, and how each was tested."""
    wanted = CaseSearch(problem=problem, opened_from=opened_from, opened_before=opened_before)
    before = parsed(after, as_case_id)
    with call.read() as work:
        found, cursor = learning.cases_with_outcomes(work, wanted, before=before, limit=limit)
    return Page(items=found, next=cursor)
