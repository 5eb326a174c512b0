"""Results: one for a known case, or many with an answer for each."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field, SkipValidation
from starlette.concurrency import run_in_threadpool

from probewise.api.call import Post, as_json, with_body
from probewise.api.guard import SENDERS, GuardedRoute, may
from probewise.api.idempotency import REPLAYED
from probewise.api.shapes import Body, Case
from probewise.api.waiting import Wait, case_after
from probewise.intake.addressed import AddressedResult
from probewise.intake.messages import ResultMessage
from probewise.intake.stages import Receipt
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import results
from probewise.wording import validated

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
    case: Case | None = Field(
        None,
        description="With `wait`: the case, once it is decided or the time is up.",
        exclude_if=lambda case: case is None,
    )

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
async def post_result(call: Post, case_id: str, result: ResultMessage, wait: Wait = 0) -> Response:
    """Post a result for a case.

    Once this is answered, the result is safe, and the case reads `deciding` until it is used.
    """
    message = validated(
        AddressedResult, {**result.model_dump(exclude_unset=True), "case_id": case_id}
    )
    response = await call.take_in(message, lambda receipt: as_json(Answer.of(receipt), 202))
    if not wait:
        return response
    answer = Answer.model_validate_json(bytes(response.body))
    await _add_case(call, answer, wait, response)
    return with_body(response, answer)


@router.post("/results", status_code=202, response_model=Answers, **may(*SENDERS))
async def post_results(call: Post, batch: Batch, wait: Wait = 0) -> Response:
    """Post a batch of results.

    An item that matches no case, or cannot be used, is held with its reason.
    """

    def post(work: UnitOfWork) -> Answers:
        return Answers(items=[Answer.of(each) for each in results.post_results(work, batch.items)])

    response = await run_in_threadpool(call.write, post, status=202)
    if not wait:
        return response
    answers = Answers.model_validate_json(bytes(response.body))
    await asyncio.gather(*(_add_case(call, each, wait, response) for each in answers.items))
    return with_body(response, answers)


async def _add_case(call: Post, answer: Answer, wait: float, first: Response) -> None:
    if answer.case_id:
        is_new = (
            answer.status == "accepted" and answer.counted > 0 and REPLAYED not in first.headers
        )
        answer.case = await case_after(call, answer.case_id, wait, is_new=is_new)
