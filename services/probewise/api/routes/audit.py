"""The administrative history, and checkpoints to keep elsewhere."""

from fastapi import APIRouter

from probewise.api.call import Call
from probewise.api.guard import GuardedRoute, may
from probewise.api.paging import Limit, Page, Position, page_of
from probewise.api.shapes import HistoryEvent
from probewise.audit.sealing.checkpoints import Checkpoint
from probewise.usecases import audit

router = APIRouter(prefix="/v1", tags=["audit"], route_class=GuardedRoute)


@router.get("/administration/events", **may("auditor", all_problems=True))
def get_administration(call: Call, after: Position = 0, limit: Limit = 100) -> Page[HistoryEvent]:
    """List the changes to problems, prices, models, keys, switches and held messages."""
    with call.read() as work:
        found = audit.administrative_history(work, after=after, limit=limit + 1)
    return page_of([HistoryEvent.of(event) for event in found], limit, lambda event: event.sequence)


@router.get("/checkpoints", **may("auditor"))
def list_checkpoints(call: Call, after: Position = 0, limit: Limit = 100) -> Page[Checkpoint]:
    with call.read() as work:
        found = audit.list_checkpoints(work, after=after, limit=limit + 1)
    return page_of(found, limit, lambda checkpoint: checkpoint.number)


@router.get("/checkpoints/latest", **may("auditor"))
def get_latest_checkpoint(call: Call) -> Checkpoint:
    """Get the latest checkpoint.

    Keep it where the operator cannot reach, and give it to `probewise audit verify`.
    """
    with call.read() as work:
        return audit.latest_checkpoint(work)
