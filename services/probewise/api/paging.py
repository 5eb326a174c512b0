"""Lists, and the cursors that continue them."""

from collections.abc import Callable, Sequence
from typing import Annotated, Generic, TypeVar

from fastapi import Path, Query
from pydantic import BaseModel, Field

from probewise.errors import InputError

Item = TypeVar("Item")
_Parsed = TypeVar("_Parsed")
Limit = Annotated[int, Query(ge=1, le=1000)]
Cursor = Annotated[str | None, Query(description="The `next` of the page before.")]
Position = Annotated[int, Query(ge=0, le=2**62, description="The `next` of the page before.")]
Number = Annotated[int, Path(ge=1, le=2**31 - 1)]


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(None, description="Send this as `after` to get the next page.")


def page_of(items: Sequence[Item], limit: int, cursor: Callable[[Item], object]) -> Page[Item]:
    """Cut `items` to a page, with a cursor if more follow.

    `items` were read with a limit of one more than `limit`, which tells whether more follow.
    """
    more = len(items) > limit
    return Page(items=list(items[:limit]), next=str(cursor(items[limit - 1])) if more else None)


def parsed(cursor: str | None, parse: Callable[[str], _Parsed | None]) -> _Parsed | None:
    position = parse(cursor) if cursor else None
    if cursor and position is None:
        raise InputError("is not a cursor of this list", field="after")
    return position
