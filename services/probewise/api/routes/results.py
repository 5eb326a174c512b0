"""Results: one for a known case, or many with an answer for each."""

from typing import Annotated, Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel, SkipValidation

from probewise.api.call import Post
from probewise.api.guard import SENDERS, GuardedRoute, may
from probewise.api.shapes import Body
from probewise.config.limits import enforce
from probewise.intake.desk import Desk
from probewise.intake.messages import AddressedResult, ResultMessage
from probewise.intake.tickets import Ticket

router = APIRouter(prefix="/v1", tags=["results"], route_class=GuardedRoute)


class Batch(Body):
    # Intake validates each item, so that one bad item is held and the others go on.
    items: list[Annotated[AddressedResult, SkipValidation]]


class Answer(BaseModel):
    status: Literal["accepted", "repeat", "held"]
    case_id: str | None
    held_id: int | None
    reason: str | None

    @classmethod
    def of(cls, ticket: Ticket) -> "Answer":
        reason = ticket.error and str(ticket.error)
        return cls(
            status=ticket.status, case_id=ticket.case_id, held_id=ticket.held_id, reason=reason
        )


class Answers(BaseModel):
    items: list[Answer]
    next: None = None


@router.post("/cases/{case_id}/results", status_code=202, response_model=Answer, **may(*SENDERS))
def post_result(call: Post, case_id: str, result: ResultMessage) -> Response:
    """Once this is answered, the result is safe, and the case reads `deciding` until it is used."""

    def work(desk: Desk) -> Answer:
        message = {**result.model_dump(exclude_unset=True), "case_id": case_id}
        ticket = Ticket(AddressedResult.kind, message, call.sender)
        desk.accept(ticket)
        return Answer.of(ticket)

    return call.write(work, status=202)


@router.post("/results", status_code=202, response_model=Answers, **may(*SENDERS))
def post_results(call: Post, batch: Batch) -> Response:
    """An item that matches no case, or cannot be used, is held with its reason."""
    enforce("max_batch_results", len(batch.items), "results in one batch", "items")

    def work(desk: Desk) -> Answers:
        tickets = [Ticket(AddressedResult.kind, item, call.sender) for item in batch.items]
        desk.take(tickets)
        desk.hold(tickets)
        return Answers(items=[Answer.of(ticket) for ticket in tickets])

    return call.write(work, status=202)
