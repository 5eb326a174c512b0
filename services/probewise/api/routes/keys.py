"""API keys."""

from datetime import datetime

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from probewise.api.call import Call, Post
from probewise.api.guard import GuardedRoute, may
from probewise.api.paging import Page
from probewise.intake.desk import Desk
from probewise.store import keys
from probewise.store.keys import NewKey, Role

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
    with call.read() as connection:
        return Page(items=[Key(**row._asdict()) for row in keys.listing(connection)])


@router.post("", status_code=201, response_model=CreatedKey, **may(all_problems=True))
def create_key(call: Post, wish: NewKey) -> Response:
    def work(desk: Desk) -> CreatedKey:
        secret = keys.create(desk.connection, wish, call.sender.actor)
        return CreatedKey(**keys.named(desk.connection, wish.name)._asdict(), key=secret)

    return call.write(work, status=201, secret={"key"})


@router.post("/{name}/revoke", response_model=Key, **may(all_problems=True))
def revoke_key(call: Post, name: str) -> Response:
    def work(desk: Desk) -> Key:
        keys.revoke(desk.connection, name, call.sender.actor)
        return Key(**keys.named(desk.connection, name)._asdict())

    return call.write(work)
