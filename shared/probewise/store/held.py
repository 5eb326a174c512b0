"""Messages that could not be used, kept with the reason."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any, Literal, TypedDict

from sqlalchemy import (
    ColumnElement,
    Connection,
    any_,
    exists,
    func,
    literal,
    or_,
    select,
    update,
)

from probewise.errors import NotFoundError
from probewise.store import database
from probewise.store.database import Query, Record
from probewise.store.problems import in_scope
from probewise.store.tables import case_references, held

HeldStatus = Literal["held", "applied", "discarded"]


class Held(TypedDict):
    kind: str  # which shape `message` was meant to have
    message: str
    reason: str
    actor: str
    scope: Collection[str] | None  # the problems that the sender may reach
    problem: str | None
    reference: str | None
    case_id: str | None
    awaits: list[str] | None  # it is sound, and waits for a case with one of these references


def add(connection: Connection, messages: Sequence[Held]) -> list[int]:
    rows = [{**message, "status": "held"} for message in messages]
    return sorted(row.id for row in database.insert_rows(connection, held, rows, "RETURNING id"))


def listing(
    connection: Connection,
    scope: Collection[str] | None,
    *,
    status: HeldStatus = "held",
    problem: str | None = None,
    after: int = 0,
    limit: int,
) -> Sequence[Record]:
    query = select(held).where(
        held.c.status == status, held.c.id > after, in_scope(held.c.problem, scope)
    )
    if problem:
        query = query.where(held.c.problem == problem)
    return connection.execute(query.order_by(held.c.id).limit(limit)).all()


def locked(connection: Connection, id: int, scope: Collection[str] | None) -> Record:
    query = select(held).where(held.c.id == id, in_scope(held.c.problem, scope))
    found = connection.execute(query.with_for_update()).first()
    if found is None:
        raise NotFoundError(f"there is no held message {id}", field="held_id")
    return found


def waiting_for(
    connection: Connection, problem: str, reference: str, seconds: float
) -> Sequence[Record]:
    """Lock the recent results that named this reference before it had a case."""
    query = _recent(seconds).where(
        held.c.awaits.contains([reference]), _may_reach(literal(problem))
    )
    return connection.execute(query.with_for_update()).all()


def matched_since(connection: Connection, seconds: float) -> Sequence[Record]:
    """Lock those whose case has opened without them, because the two came at the same moment."""
    has_case = exists().where(
        case_references.c.reference == any_(held.c.awaits), _may_reach(case_references.c.problem)
    )
    query = _recent(seconds).where(has_case).limit(500)
    return connection.execute(query.with_for_update(skip_locked=True)).all()


def settle(connection: Connection, id: int, status: HeldStatus, **changes: Any) -> None:
    """End the wait for a case: the message is applied, discarded, or held for another reason."""
    connection.execute(
        update(held).where(held.c.id == id).values(status=status, awaits=None, **changes)
    )


def counts(connection: Connection) -> Sequence[Record]:
    query = select(held.c.problem, func.count()).where(held.c.status == "held")
    return connection.execute(query.group_by(held.c.problem)).all()


def _recent(seconds: float) -> Query:
    fresh = held.c.received_at > func.now() - timedelta(seconds=seconds)
    return select(held).where(held.c.awaits.is_not(None), fresh).order_by(held.c.id)


def _may_reach(problem: ColumnElement[str]) -> ColumnElement[bool]:
    named = or_(held.c.problem.is_(None), held.c.problem == problem)
    return named & or_(held.c.scope.is_(None), problem == any_(held.c.scope))
