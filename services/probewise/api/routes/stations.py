"""Production lines: stations that decide for themselves, and the safety net."""

import base64
import hashlib
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field, SkipValidation

from probewise.api.call import Call, Post
from probewise.api.guard import READERS, SENDERS, GuardedRoute, may
from probewise.api.paging import Cursor, Limit, Page, parsed
from probewise.api.routes.problems import Revision
from probewise.api.routes.results import Answer, Answers
from probewise.api.shapes import Body, Case
from probewise.intake.messages import Moment
from probewise.intake.station_reports import StationReport
from probewise.store.ids import as_case_id
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import safety_net, stations

router = APIRouter(prefix="/v1", tags=["stations"], route_class=GuardedRoute)
_SAMPLES_TO_GO_BACK = 150  # a defect in 2% of the units lets more pass only 1 time in 20


class InForce(Revision):
    terms_sha256: str = Field(description="A report names its revision by this too.")
    model_sha256: str
    model_file: str | None = Field(description="In Base64; null if the station has it.")
    now: datetime = Field(description="The service's time, by which a station dates its tests.")


class Reports(Body):
    # Intake validates each item, so that one bad item is held and the others go on.
    items: list[Annotated[StationReport, SkipValidation]]


@router.get("/problems/{name}/in-force", **may(*SENDERS))
def get_in_force(
    call: Call,
    name: str,
    known: Annotated[str | None, Query(description="The SHA-256 of the station's model.")] = None,
) -> InForce:
    """Get the active model and its terms, as of one moment."""
    with call.read() as work:
        revision, sha256, file = stations.in_force(work, name, known)
    encoded = file and base64.b64encode(file).decode()
    return InForce(
        **dict(Revision.of(revision)),
        terms_sha256=hashlib.sha256(revision.definition.encode()).hexdigest(),
        model_sha256=sha256,
        model_file=encoded or None,
        now=datetime.now(UTC),
    )


@router.post("/station-reports", status_code=202, response_model=Answers, **may(*SENDERS))
def post_station_reports(call: Post, batch: Reports) -> Response:
    """Post stations' reports.

    Each becomes a case, with its orders and charges. One that does not replay is held.
    """

    def post(work: UnitOfWork) -> Answers:
        return Answers(items=[Answer.of(each) for each in stations.post_reports(work, batch.items)])

    return call.write(post, status=202)


@router.get("/problems/{name}/suspects", **may(*READERS))
def list_suspects(
    call: Call,
    name: str,
    test: str,
    samples: Annotated[
        int, Query(ge=1, le=10_000, description="How many good samples of the test to go back.")
    ] = _SAMPLES_TO_GO_BACK,
    since: Annotated[Moment | None, Query(description="In place of `samples`.")] = None,
    after: Cursor = None,
    limit: Limit = 1000,
) -> Page[Case]:
    """List the cases that passed without the test, newest first.

    An empty page may have a `next`.
    """
    before, start = parsed(after, as_case_id), since or samples
    with call.read() as work:
        found, cursor = safety_net.suspects(work, name, test, start, before=before, limit=limit)
    return Page(items=[Case.of(each) for each in found], next=cursor)
