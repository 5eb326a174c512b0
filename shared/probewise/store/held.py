"""Messages that could not be used, kept with the reason."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TypedDict

from sqlalchemy import (
    ColumnElement,
    Connection,
    Interval,
    Text,
    any_,
    bindparam,
    cast,
    exists,
    func,
    literal,
    literal_column,
    or_,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import array

from probewise.cases.history.canonical import canonical
from probewise.cases.history.chain import instant
from probewise.cases.state import Case
from probewise.errors import NotFoundError
from probewise.store.access import Scope
from probewise.store.connection.prepared import Prepared
from probewise.store.queries import all_as, among, columns_for, first_as, place_of
from probewise.store.rows import HeldRow, HeldStatus, Place
from probewise.store.tables import case_references, cases, held
from probewise.store.writes import insert_returning


def _could_be_for(problem: ColumnElement[str]) -> ColumnElement[bool]:
    """Build the condition that a held message could be for this problem.

    This only narrows the search. Intake checks the sender's scope again.
    """
    named = or_(held.c.problem.is_(None), held.c.problem == problem)
    return named & or_(held.c.scope.is_(None), problem == any_(held.c.scope))


_HELD = select(*columns_for(HeldRow, held)).order_by(held.c.id)
_BY_FINGERPRINT = _HELD.where(among(held.c.fingerprint, ()), held.c.status != "discarded")
# As a constant, so that a prepared statement can use the partial indexes.
_IS_HELD = held.c.status == literal_column("'held'")
_RECENTLY_WAITING = _HELD.where(
    held.c.awaits.is_not(None), held.c.received_at > func.now() - bindparam("age", type_=Interval)
)
_WAITING_FOR = Prepared(
    _RECENTLY_WAITING.where(
        held.c.awaits.overlap(bindparam("references")),
        _could_be_for(bindparam("problem", type_=Text)),
    ).with_for_update()
)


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


def content_hash(row: HeldRow) -> str:
    """Hash the parts of a held message that no longer change once it is applied or discarded.

    Events hold this hash.
    """
    content = {
        **{
            name: getattr(row, name) for name in ("kind", "message", "reason", "actor", "reference")
        },
        "received_at": instant(row.received_at),
    }
    return hashlib.sha256(canonical(content)).hexdigest()


def add(connection: Connection, messages: Sequence[NewHeld]) -> list[int]:
    rows = [{**message, "status": "held"} for message in messages]
    return sorted(insert_returning(connection, held, rows, "id"))


def hold_again(
    connection: Connection, id: int, content: HeldContent, received_at: datetime | None
) -> None:
    """Update a held message that has turned out to be unusable again.

    A message that is sent again, and told to wait for its case, gets the full time to do so.
    """
    renewed = {"received_at": received_at or func.now()} if content["awaits"] else {}
    connection.execute(update(held).where(held.c.id == id).values({**content, **renewed}))


def mark_applied(connection: Connection, id: int, case_id: str | None, problem: str | None) -> None:
    changes = {"status": "applied", "case_id": case_id, "problem": problem}
    _resolve(connection, id, changes)


def mark_discarded(connection: Connection, id: int) -> None:
    _resolve(connection, id, {"status": "discarded"})


def _resolve(connection: Connection, id: int, changes: Mapping[str, str | None]) -> None:
    statement = update(held).where(held.c.id == id)
    connection.execute(statement.values(**changes, awaits=None, resolved_at=func.now()))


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
    keys = select(held.c.id).where(_IS_HELD, scope.filter(held.c.problem))
    passed = keys.where(held.c.id <= after).order_by(held.c.id.desc()) if after else None
    return place_of(connection, keys, passed, size)


def of_case(connection: Connection, scope: Scope, case: Case, limit: int) -> list[HeldRow]:
    """List the messages still held that name the case, or may mean it by its reference."""
    names_it = _names(literal(case.problem), literal(case.reference, Text), case.id)
    query = _HELD.where(_IS_HELD, names_it, scope.filter(held.c.problem))
    return all_as(HeldRow, connection.execute(query.limit(limit)))


def cases_with_any(connection: Connection, case_ids: Collection[str]) -> set[str]:
    """Find those of the cases for which `of_case` has a message."""
    has_one = exists().where(_IS_HELD, _names(cases.c.problem, cases.c.reference, cases.c.id))
    return set(connection.scalars(select(cases.c.id).where(cases.c.id.in_(case_ids), has_one)))


def _names(
    problem: ColumnElement[str], reference: ColumnElement[str], case_id: ColumnElement[str] | str
) -> ColumnElement[bool]:
    is_awaited = held.c.awaits.contains(array([cast(reference, Text)]))
    has_reference = (held.c.reference == reference) | is_awaited
    return (held.c.case_id == case_id) | (has_reference & _could_be_for(problem))


def applied_to(connection: Connection, case_id: str, limit: int) -> list[HeldRow]:
    query = _HELD.where(held.c.status == literal_column("'applied'"), held.c.case_id == case_id)
    return all_as(HeldRow, connection.execute(query.limit(limit)))


def lock(connection: Connection, scope: Scope, id: int) -> HeldRow:
    query = _HELD.where(held.c.id == id, scope.filter(held.c.problem))
    found = first_as(HeldRow, connection.execute(query.with_for_update()))
    if found is None:
        raise NotFoundError(f"there is no held message {id}", field="held_id")
    return found


def lock_by_fingerprint(connection: Connection, fingerprints: Collection[str]) -> list[HeldRow]:
    """Lock the messages with these fingerprints that are still held, or have been applied since."""
    if not fingerprints:
        return []
    query = _BY_FINGERPRINT.with_for_update()
    return all_as(HeldRow, connection.execute(query, {"among": list(fingerprints)}))


def lock_waiting_for(
    connection: Connection, opened: Sequence[Case], seconds: float
) -> list[HeldRow]:
    """Lock the recent results that named these cases' references before there was a case."""
    rows: dict[int, HeldRow] = {}
    for problem in sorted({case.problem for case in opened if case.reference}):
        references = [c.reference for c in opened if c.problem == problem and c.reference]
        given = {"references": references, "problem": problem, "age": timedelta(seconds=seconds)}
        rows |= {row.id: row for row in _WAITING_FOR.all_as(HeldRow, connection, **given)}
    return [rows[id] for id in sorted(rows)]


def lock_missed_by_opening(connection: Connection, seconds: float, most: int) -> list[HeldRow]:
    """Lock the held results whose case opened without them, since the two came at once."""
    has_case = exists().where(
        case_references.c.reference == any_(held.c.awaits), _could_be_for(case_references.c.problem)
    )
    query = _RECENTLY_WAITING.where(has_case).limit(most).with_for_update(skip_locked=True)
    return all_as(HeldRow, connection.execute(query, {"age": timedelta(seconds=seconds)}))


def lock_older(connection: Connection, before: datetime, most: int) -> list[int]:
    """Lock up to `most` messages that came `before` and are still held, and return their ids."""
    query = select(held.c.id).where(_IS_HELD, held.c.received_at < before).order_by(held.c.id)
    return list(connection.scalars(query.limit(most).with_for_update(skip_locked=True)))


def count_of_sender(connection: Connection, actor: str, most: int) -> int:
    """Count a sender's messages that are still held, up to `most`."""
    own = select(held.c.actor).where(_IS_HELD, held.c.actor == actor).limit(most)
    return connection.execute(select(func.count()).select_from(own.subquery())).scalar_one()


def count_by_problem(connection: Connection, scope: Scope) -> dict[str | None, int]:
    query = select(held.c.problem, func.count()).group_by(held.c.problem)
    query = query.where(_IS_HELD, scope.filter(held.c.problem))
    return dict(connection.execute(query).all())
