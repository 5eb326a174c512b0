"""Results: one for a known case, or many with an answer for each."""

from typing import Annotated, Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field, SkipValidation

from probewise.api.call import Post
from probewise.api.guard import SENDERS, GuardedRoute, may
from probewise.api.shapes import Body
from probewise.intake.addressed import AddressedResult
from probewise.intake.messages import ResultMessage
from probewise.intake.stages import Receipt
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import results

router = APIRouter(prefix="/v1", tags=["results"], route_class=GuardedRoute)


class Batch(Body):
    # Intake validates each item, so that one bad item is held and the others go on.
    items: list[Annotated[AddressedResult, SkipValidation]]


class Answer(BaseModel):
    status: Literal["accepted", "repeat", "held"]
    case_id: str | None
    held_id: int | None
    reason: str | None
    counted: int = Field(description="Values that count, whether they are new or repeats.")
    skipped: list[str] = Field(description="Names in a `partial` item that are no attribute's.")

    @classmethod
    def of(cls, receipt: Receipt) -> "Answer":
        return cls(
            status=receipt.status,
            case_id=receipt.destination.case_id,
            held_id=receipt.held_id,
            reason=receipt.reason,
            counted=receipt.usable,
            skipped=list(receipt.skipped),
        )


class Answers(BaseModel):
    items: list[Answer]
    next: None = None


@router.post("/cases/{case_id}/results", status_code=202, response_model=Answer, **may(*SENDERS))
def post_result(call: Post, case_id: str, result: ResultMessage) -> Response:
    """Once this is answered, the result is safe, and the case reads `deciding` until it is used."""
    message = {**result.model_dump(exclude_unset=True), "case_id": case_id}
    return call.write(lambda work: Answer.of(results.post_result(work, message)), status=202)


@router.post("/results", status_code=202, response_model=Answers, **may(*SENDERS))
def post_results(call: Post, batch: Batch) -> Response:
    """An item that matches no case, or cannot be used, is held with its reason."""

    def post(work: UnitOfWork) -> Answers:
        return Answers(items=[Answer.of(each) for each in results.post_results(work, batch.items)])

    return call.write(post, status=202)
