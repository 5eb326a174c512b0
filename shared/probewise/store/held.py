"""Messages that could not be used, kept with the reason."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import TypedDict

from sqlalchemy import ColumnElement, Connection, any_, exists, func, literal, or_, select, update

from probewise.cases.state import Case
from probewise.errors import NotFoundError
from probewise.store.access import Scope
from probewise.store.queries import Query, all_as, among, columns_for, first_as, place_of
from probewise.store.rows import HeldRow, HeldStatus, Place
from probewise.store.tables import case_references, held
from probewise.store.writes import insert_returning

_HELD = select(*columns_for(HeldRow, held)).order_by(held.c.id)
_BY_FINGERPRINT = _HELD.where(among(held.c.fingerprint, ()), held.c.status != "discarded")


class HeldContent(TypedDict):
    """What is written anew each time that a message turns out to be unusable."""

    message: str
    reason: str
    problem: str | None
    reference: str | None
    case_id: str | None
    awaits: list[str] | None  # it waits for a case with one of these references


class NewHeld(HeldContent):
    kind: str
    actor: str
    scope: Collection[str] | None
    fingerprint: str | None


def add(connection: Connection, messages: Sequence[NewHeld]) -> list[int]:
    rows = [{**message, "status": "held"} for message in messages]
    return sorted(insert_returning(connection, held, rows, "id"))


def hold_again(connection: Connection, id: int, content: HeldContent) -> None:
    """A message that is told to wait for its case gets the full time to do so."""
    renewed = {"received_at": func.now()} if content["awaits"] else {}
    connection.execute(update(held).where(held.c.id == id).values({**content, **renewed}))


def mark_applied(connection: Connection, id: int, case_id: str | None, problem: str | None) -> None:
    changes = {"status": "applied", "awaits": None, "case_id": case_id, "problem": problem}
    connection.execute(update(held).where(held.c.id == id).values(changes))


def mark_discarded(connection: Connection, id: int) -> None:
    connection.execute(update(held).where(held.c.id == id).values(status="discarded", awaits=None))


def listing(
    connection: Connection,
    scope: Scope,
    *,
    status: HeldStatus,
    problem: str | None,
    after: int,
    limit: int,
) -> list[HeldRow]:
    query = _HELD.where(held.c.status == status, held.c.id > after, scope.filter(held.c.problem))
    if problem:
        query = query.where(held.c.problem == problem)
    return all_as(HeldRow, connection.execute(query.limit(limit)))


def place(connection: Connection, scope: Scope, after: int, size: int) -> Place:
    keys = select(held.c.id).where(held.c.status == "held", scope.filter(held.c.problem))
    passed = keys.where(held.c.id <= after).order_by(held.c.id.desc()) if after else None
    return place_of(connection, keys, passed, size)


def of_case(connection: Connection, scope: Scope, case: Case, limit: int) -> list[HeldRow]:
    """Those still held that name the case, or may mean it by its reference."""
    names_it = held.c.case_id == case.id
    if case.reference is not None:
        has_reference = (held.c.reference == case.reference) | held.c.awaits.contains(
            [case.reference]
        )
        names_it |= has_reference & _could_be_for(literal(case.problem))
    query = _HELD.where(held.c.status == "held", names_it, scope.filter(held.c.problem))
    return all_as(HeldRow, connection.execute(query.limit(limit)))


def lock(connection: Connection, scope: Scope, id: int) -> HeldRow:
    query = _HELD.where(held.c.id == id, scope.filter(held.c.problem))
    found = first_as(HeldRow, connection.execute(query.with_for_update()))
    if found is None:
        raise NotFoundError(f"there is no held message {id}", field="held_id")
    return found


def lock_by_fingerprint(connection: Connection, fingerprints: Collection[str]) -> list[HeldRow]:
    """Those that are still held, or have been applied since."""
    if not fingerprints:
        return []
    query = _BY_FINGERPRINT.with_for_update()
    return all_as(HeldRow, connection.execute(query, {"among": list(fingerprints)}))


def lock_waiting_for(
    connection: Connection, problem: str, reference: str, seconds: float
) -> list[HeldRow]:
    """The recent results that named this reference before it had a case."""
    query = _recently_waiting(seconds).where(
        held.c.awaits.contains([reference]), _could_be_for(literal(problem))
    )
    return all_as(HeldRow, connection.execute(query.with_for_update()))


def lock_missed_by_opening(connection: Connection, seconds: float) -> list[HeldRow]:
    """Those whose case has opened without them, because the two came at the same moment."""
    has_case = exists().where(
        case_references.c.reference == any_(held.c.awaits), _could_be_for(case_references.c.problem)
    )
    query = _recently_waiting(seconds).where(has_case).limit(500)
    return all_as(HeldRow, connection.execute(query.with_for_update(skip_locked=True)))


def count_by_problem(connection: Connection, scope: Scope) -> dict[str | None, int]:
    query = select(held.c.problem, func.count()).group_by(held.c.problem)
    query = query.where(held.c.status == "held", scope.filter(held.c.problem))
    return dict(connection.execute(query).all())


def _recently_waiting(seconds: float) -> Query:
    is_recent = held.c.received_at > func.now() - timedelta(seconds=seconds)
    return _HELD.where(held.c.awaits.is_not(None), is_recent)


def _could_be_for(problem: ColumnElement[str]) -> ColumnElement[bool]:
    """This only narrows the search. Intake checks the sender's scope again."""
    named = or_(held.c.problem.is_(None), held.c.problem == problem)
    return named & or_(held.c.scope.is_(None), problem == any_(held.c.scope))
