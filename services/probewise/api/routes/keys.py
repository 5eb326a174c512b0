"""API keys."""

from datetime import datetime

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from probewise.api.call import Call, Post
from probewise.api.guard import GuardedRoute, may
from probewise.api.paging import Page
from probewise.store.access import Role
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import keys
from probewise.usecases.keys import NewKey

router = APIRouter(prefix="/v1/keys", tags=["keys"], route_class=GuardedRoute)


class Key(BaseModel):
    name: str
    role: Role
    problems: list[str] | None
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


class CreatedKey(Key):
    key: str | None = Field(None, description="Shown once. A repeated request does not get it.")


@router.get("", **may("auditor", all_problems=True))
def list_keys(call: Call) -> Page[Key]:
    with call.read() as work:
        return Page(items=[Key(**row._asdict()) for row in keys.list_keys(work)])


@router.post("", status_code=201, response_model=CreatedKey, **may(all_problems=True))
def create_key(call: Post, new_key: NewKey) -> Response:
    def create(work: UnitOfWork) -> CreatedKey:
        row, secret = keys.create(work, new_key)
        return CreatedKey(**row._asdict(), key=secret)

    return call.write(create, status=201, secret={"key"})


@router.post("/{name}/revoke", response_model=Key, **may(all_problems=True))
def revoke_key(call: Post, name: str) -> Response:
    return call.write(lambda work: Key(**keys.revoke(work, name)._asdict()))
