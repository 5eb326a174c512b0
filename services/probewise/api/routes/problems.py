"""Problems: their terms, their models, and which model is active."""

import json
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Response
from fastapi import Body as InBody
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from probewise.api.call import Call, Post
from probewise.api.guard import READERS, GuardedRoute, may
from probewise.api.paging import Number, Page
from probewise.api.shapes import Body
from probewise.errors import ForbiddenError
from probewise.intake import people
from probewise.intake.desk import Desk
from probewise.learn.files.model import ModelFile
from probewise.learn.problem import Name
from probewise.store import problems
from probewise.store.database import Record
from probewise.store.keys import Slug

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
    with call.read() as connection:
        rows = problems.listing(connection, call.scope)
        return Page(items=[_revision(connection, row.name, row.revision) for row in rows])


@router.get("/{name}", **may(*READERS, "instrument"))
def get_problem(call: Call, name: str) -> Revision:
    with call.read() as connection:
        return _current(connection, name, call.scope)


@router.patch("/{name}", response_model=Revision, **may())
def amend_problem(
    call: Post,
    name: str,
    changes: Annotated[dict[str, Any], InBody(examples=[{"prices": {"chol": "6.50"}}])],
) -> Response:
    """Change prices, costs, rules or the off switch from now on, as a JSON merge patch."""

    def work(desk: Desk) -> Revision:
        people.amend(desk, name, changes, call.sender)
        return _current(desk.connection, name, call.scope)

    return call.write(work)


@router.post("/{name}/availability", response_model=Revision, **may("operator"))
def set_availability(call: Post, name: str, given: Availability) -> Response:
    """Mark a test as down or as back. Cases that wait for it are planned again."""

    def work(desk: Desk) -> Revision:
        people.set_availability(desk, name, given.test, given.available, call.sender)
        return _current(desk.connection, name, call.scope)

    return call.write(work)


@router.get("/{name}/revisions/{revision}", **may(*READERS))
def get_revision(call: Call, name: str, revision: Number) -> Revision:
    with call.read() as connection:
        return _revision(connection, problems.named(connection, name, call.scope).name, revision)


@router.get("/{name}/models", **may(*READERS))
def list_models(call: Call, name: str) -> Page[Model]:
    with call.read() as connection:
        problem = problems.named(connection, name, call.scope)
        return Page(items=[_model(row, problem) for row in problems.models_of(connection, name)])


@router.post("/{name}/models", status_code=201, response_model=Model, **may(**_UPLOAD))
def publish_model(call: Post, name: Slug, activate: bool = True) -> Response:
    """The body is a model file. A problem's first model creates it, and is always active."""
    if call.scope is not None and name not in call.scope:
        raise ForbiddenError("the key is limited to other problems")
    content = call.request.state.content
    stored = ModelFile.from_bytes(content)

    def work(desk: Desk) -> Model:
        version = problems.publish(
            desk.connection, name, stored, content, call.sender.actor, activate=activate
        )
        return _published(desk.connection, name, version)

    return call.write(work, status=201)


@router.post("/{name}/models/{version}/activate", response_model=Model, **may())
def activate_model(call: Post, name: str, version: Number) -> Response:
    """New cases open with this model; an earlier version rolls back. Open cases keep theirs."""

    def work(desk: Desk) -> Model:
        problems.named(desk.connection, name, call.scope)
        problems.activate_model(desk.connection, name, version, call.sender.actor)
        return _published(desk.connection, name, version)

    return call.write(work)


@router.get(
    "/{name}/models/{version}/file",
    response_class=Response,
    **may("auditor", responses={"200": {"content": _BINARY}}),
)
def download_model(call: Call, name: str, version: Number) -> Response:
    with call.read() as connection:
        problems.model_of(connection, problems.named(connection, name, call.scope).name, version)
        return Response(
            problems.model_file(connection, name, version), media_type="application/octet-stream"
        )


def _current(connection: Connection, name: str, scope: list[str] | None) -> Revision:
    return _revision(connection, name, problems.named(connection, name, scope).revision)


def _revision(connection: Connection, name: str, revision: int) -> Revision:
    row = problems.revision_of(connection, name, revision)
    definition = json.loads(row.definition)
    return Revision(
        name=name, model_version=row.model_version, revision=revision, definition=definition
    )


def _published(connection: Connection, name: str, version: int) -> Model:
    return _model(problems.model_of(connection, name, version), problems.named(connection, name))


def _model(row: Record, problem: Record) -> Model:
    return Model(**row._asdict(), active=row.version == problem.active_model)
