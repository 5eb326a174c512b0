"""The durable feed of what goes out on the stream."""

import json
from typing import Any

from fastapi import APIRouter

from probewise.api.call import Call
from probewise.api.guard import READERS, GuardedRoute, may
from probewise.api.paging import Limit, Page, Position
from probewise.usecases import feed

router = APIRouter(prefix="/v1/events", tags=["feed"], route_class=GuardedRoute)


@router.get("", **may(*READERS, "instrument"))
def read_feed(call: Call, after: Position = 0, limit: Limit = 100) -> Page[dict[str, Any]]:
    """Read the feed as CloudEvents, oldest first.

    An empty page has no `next`: ask again with the same `after`.
    """
    with call.read() as work:
        rows = feed.read_feed(work, after=after, limit=limit)
    return Page(
        items=[json.loads(row.body) for row in rows], next=str(rows[-1].cursor) if rows else None
    )
