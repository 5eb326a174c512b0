"""Problems: their terms, their models, and which model is active."""

import json
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Response
from fastapi import Body as InBody
from pydantic import BaseModel, Field

from probewise.api.call import Call, Post
from probewise.api.guard import READERS, GuardedRoute, may
from probewise.api.paging import Number, Page
from probewise.api.shapes import Body
from probewise.learn.files.model import ModelFile
from probewise.learn.problem import Name
from probewise.store.rows import RevisionRow
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import models, problems
from probewise.usecases.keys import Slug

router = APIRouter(prefix="/v1/problems", tags=["problems"], route_class=GuardedRoute)
_BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_UPLOAD: dict[str, Any] = {
    "x-limit": "max_model_bytes",
    "requestBody": {"required": True, "content": _BINARY},
}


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


class Model(BaseModel):
    problem: str
    version: int
    policy: str
    sha256: str
    published_at: datetime
    revision: int
    active: bool


class Availability(Body):
    test: Name
    available: bool


@router.get("", **may(*READERS, "instrument"))
def list_problems(call: Call) -> Page[Revision]:
    """Each with its active model and current terms."""
    with call.read() as work:
        names = [problem.name for problem in problems.list_problems(work)]
        return Page(items=[Revision.of(problems.get_revision(work, name)) for name in names])


@router.get("/{name}", **may(*READERS, "instrument"))
def get_problem(call: Call, name: str) -> Revision:
    with call.read() as work:
        return Revision.of(problems.get_revision(work, name))


@router.patch("/{name}", response_model=Revision, **may())
def amend_problem(
    call: Post,
    name: str,
    changes: Annotated[dict[str, Any], InBody(examples=[{"prices": {"chol": "6.50"}}])],
) -> Response:
    """Change prices, costs, rules or the off switch from now on, as a JSON merge patch."""
    return call.write(lambda work: Revision.of(problems.amend(work, name, changes)))


@router.post("/{name}/availability", response_model=Revision, **may("operator"))
def set_availability(call: Post, name: str, given: Availability) -> Response:
    """Mark a test as down or as back. Cases that wait for it are planned again."""
    return call.write(
        lambda work: Revision.of(problems.set_availability(work, name, given.test, given.available))
    )


@router.get("/{name}/revisions/{revision}", **may(*READERS))
def get_revision(call: Call, name: str, revision: Number) -> Revision:
    with call.read() as work:
        return Revision.of(problems.get_revision(work, name, revision))


@router.get("/{name}/models", **may(*READERS))
def list_models(call: Call, name: str) -> Page[Model]:
    with call.read() as work:
        return Page(items=[Model(**row._asdict()) for row in models.list_models(work, name)])


@router.post("/{name}/models", status_code=201, response_model=Model, **may(**_UPLOAD))
def publish_model(call: Post, name: Slug, activate: bool = True) -> Response:
    """The body is a model file. A problem's first model creates it, and is always active."""
    content = call.request.state.content
    file = ModelFile.from_bytes(content)

    def publish(work: UnitOfWork) -> Model:
        return Model(**models.publish(work, name, file, content, make_active=activate)._asdict())

    return call.write(publish, status=201)


@router.post("/{name}/models/{version}/activate", response_model=Model, **may())
def activate_model(call: Post, name: str, version: Number) -> Response:
    """New cases open with this model; an earlier version rolls back. Open cases keep theirs."""
    return call.write(lambda work: Model(**models.activate(work, name, version)._asdict()))


@router.get(
    "/{name}/models/{version}/file",
    response_class=Response,
    **may("auditor", responses={"200": {"content": _BINARY}}),
)
def download_model(call: Call, name: str, version: Number) -> Response:
    with call.read() as work:
        content = models.model_bytes(work, name, version)
    return Response(content, media_type="application/octet-stream")
