"""Problems and their terms."""

import json
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi import Body as InBody
from pydantic import BaseModel, Field

from probewise.api.call import Call, Post
from probewise.api.guard import READERS, GuardedRoute, may
from probewise.api.paging import Number, Page
from probewise.api.shapes import Body
from probewise.config.zones import zone_in_force
from probewise.intake.messages import Reason
from probewise.store.rows import RevisionRow
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.fields import Name
from probewise.terms.problem import Problem
from probewise.usecases import problems, stages

router = APIRouter(prefix="/v1/problems", tags=["problems"], route_class=GuardedRoute)


class Revision(BaseModel):
    name: str
    model_version: int
    revision: int
    definition: dict[str, Any] = Field(description="In the shape of a problem file.")

    @classmethod
    def of(cls, row: RevisionRow) -> "Revision":
        return cls(
            name=row.problem,
            model_version=row.model_version,
            revision=row.revision,
            definition=json.loads(row.definition),
        )

    @classmethod
    def with_defaults(cls, row: RevisionRow) -> "Revision":
        """Build a revision that also shows the share, fallback and zone in force by default."""
        revision, terms = cls.of(row), Problem.model_validate_json(row.definition)
        zone = zone_in_force(terms.time_zone)
        defaults = {
            "fully_tested_share": terms.share_in_force,
            "fallback": terms.fallback_in_force,
            "time_zone": zone and zone.key,
        }
        revision.definition = {k: v for k, v in defaults.items() if v} | revision.definition
        return revision


class Availability(Body):
    test: Name
    available: bool
    reason: Reason | None = None


@router.get("", **may(*READERS, "instrument"))
def list_problems(call: Call) -> Page[Revision]:
    """List the problems, each with its active model and current terms."""
    with call.read() as work:
        return Page(items=list(map(Revision.with_defaults, problems.revisions_in_force(work))))


@router.get("/{name}", **may(*READERS, "instrument"))
def get_problem(call: Call, name: str) -> Revision:
    with call.read() as work:
        return Revision.with_defaults(problems.get_revision(work, name))


@router.patch("/{name}", response_model=Revision, **may())
def amend_problem(
    call: Post,
    name: str,
    changes: Annotated[dict[str, Any], InBody(examples=[{"prices": {"chol": "6.50"}}])],
    reason: Annotated[Reason | None, Query(description="It goes into the history.")] = None,
    version: Annotated[
        int | None,
        Query(ge=1, lt=2**31, description="Whose `live_share` it is, while two models run."),
    ] = None,
) -> Response:
    """Change prices, costs, rules, the live share or the off switch, as a JSON merge patch."""
    return call.write(
        lambda work: Revision.with_defaults(
            stages.change_terms(work, name, changes, reason, version)
        )
    )


@router.post("/{name}/availability", response_model=Revision, **may("operator"))
def set_availability(call: Post, name: str, given: Availability) -> Response:
    """Mark a test as down or as back. Cases that wait for it are planned again."""

    def mark(work: UnitOfWork) -> Revision:
        row = problems.set_availability(work, name, given.test, given.available, given.reason)
        return Revision.with_defaults(row)

    return call.write(mark)


@router.get("/{name}/revisions/{revision}", **may(*READERS))
def get_revision(call: Call, name: str, revision: Number) -> Revision:
    with call.read() as work:
        return Revision.of(problems.get_revision(work, name, revision))
