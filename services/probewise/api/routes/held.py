"""Messages that could not be used: listing, repairing and discarding them."""

import json
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from fastapi import APIRouter, Path, Response
from pydantic import BaseModel, Field

from probewise.api.call import Call, Post
from probewise.api.guard import READERS, GuardedRoute, may
from probewise.api.paging import Limit, Page, Position, page_of
from probewise.api.shapes import Because, Body
from probewise.intake.stages import UNREADABLE
from probewise.store.rows import HeldRow, HeldStatus
from probewise.usecases import held

router = APIRouter(prefix="/v1/held", tags=["held"], route_class=GuardedRoute)
HeldId = Annotated[int, Path(ge=1, le=2**62)]


class Held(BaseModel):
    id: int
    status: HeldStatus
    kind: str
    message: Any = Field(description="What its problem uses of it; text if it could not be read.")
    reason: str
    actor: str
    problem: str | None
    reference: str | None
    case_id: str | None
    received_at: datetime

    @classmethod
    def of(cls, row: HeldRow) -> Self:
        message = row.message if row.kind == UNREADABLE else json.loads(row.message)
        return cls(**{**row._asdict(), "message": message})


class Repair(Body):
    message: dict[str, Any] | None = Field(None, description="Replaces the held message.")
    kind: Literal["result", "open"] | None = Field(
        None, description="If the held one is unreadable."
    )


@router.get("", **may(*READERS))
def list_held(
    call: Call,
    status: HeldStatus = "held",
    problem: str | None = None,
    after: Position = 0,
    limit: Limit = 100,
) -> Page[Held]:
    with call.read() as work:
        rows = held.list_held(work, status=status, problem=problem, after=after, limit=limit + 1)
    return page_of([Held.of(row) for row in rows], limit, lambda message: message.id)


@router.post("/{held_id}/resubmit", response_model=Held, **may("operator"))
def resubmit_held(call: Post, held_id: HeldId, repair: Repair | None = None) -> Response:
    """Take a held message in again, as it is or repaired.

    If it still cannot be used, this fails with the reason, and the message stays held.
    """
    given = repair or Repair()
    return call.write(
        lambda work: Held.of(held.resubmit(work, held_id, given.message, given.kind)[0])
    )


@router.post("/{held_id}/discard", response_model=Held, **may("operator"))
def discard_held(call: Post, held_id: HeldId, given: Because) -> Response:
    return call.write(lambda work: Held.of(held.discard(work, held_id, given.reason)))
