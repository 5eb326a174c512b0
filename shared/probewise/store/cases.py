"""Case rows: creating, finding, searching and updating them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Engine, exists, func, select, update
from sqlalchemy.dialects.postgresql import insert

from probewise.cases.state import Case, Status
from probewise.errors import NotFoundError
from probewise.store import database
from probewise.store.database import Query, Record
from probewise.store.ids import as_case_id
from probewise.store.problems import current_revision, in_scope
from probewise.store.tables import case_references, cases, events, inbox, orders
from probewise.wording import quoted

CHANNEL = "probewise_cases"
"""Notified, on commit, with the ids of the cases that a worker has handled."""

_CHANGING = (
    "status",
    "label",
    "flagged",
    "fully_tested",
    "spent",
    "sequence",
    "opened_at",
    "state",
)
_HAS_INPUTS = exists().where(inbox.c.case_id == cases.c.id)
_FAULT = select(func.min(inbox.c.fault)).where(inbox.c.case_id == cases.c.id).scalar_subquery()
_REVISION = current_revision(cases.c.problem, cases.c.model_version).label("revision")
_SHOWN = select(cases.c.state, _HAS_INPUTS.label("deciding"), _FAULT.label("fault"), _REVISION)


@dataclass(slots=True)
class Stored:
    """A case with what the inbox says of it, read in one snapshot."""

    case: Case
    deciding: bool = False
    fault: str | None = None
    revision: int = 0  # the current one for its model

    @property
    def status(self) -> Status:
        return "deciding" if self.deciding else self.case.status


@dataclass(slots=True, kw_only=True)
class Search:
    problem: str | None = None
    reference: str | None = None
    status: Status | None = None
    label: str | None = None
    model_version: int | None = None
    test: str | None = None
    actor: str | None = None
    flagged: bool | None = None
    fully_tested: bool | None = None
    set_aside: bool | None = None
    opened_from: datetime | None = None
    opened_before: datetime | None = None


def row_of(case: Case) -> dict[str, Any]:
    return {
        "id": case.id,
        "problem": case.problem,
        "reference": case.reference,
        "model_version": case.model_version,
        "status": case.status,
        "label": case.label,
        "flagged": case.flagged,
        "fully_tested": case.fully_tested,
        "spent": case.spent,
        "sequence": case.sequence,
        "opened_at": case.opened_at or None,
        "state": case.to_json(),
    }


def create(connection: Connection, case: Case) -> None:
    connection.execute(insert(cases), row_of(case))


def save(connection: Connection, changed: Sequence[Case]) -> None:
    assignments = ", ".join(f"{column} = new.{column}" for column in _CHANGING)
    sql = (
        f"UPDATE cases SET {assignments} FROM {database.rows_as(cases)} new WHERE cases.id = new.id"
    )
    database.execute_with_rows(connection, sql, [row_of(case) for case in changed])


def notify(connection: Connection, case_ids: Sequence[str]) -> None:
    starts = range(0, len(case_ids), 200)  # a payload holds 8,000 bytes
    sql = f"SELECT pg_notify('{CHANNEL}', value ->> 'ids') FROM json_array_elements(%(rows)s::json)"
    database.execute_with_rows(
        connection, sql, [{"ids": ",".join(case_ids[at : at + 200])} for at in starts]
    )


def get(connection: Connection, case_id: str, scope: Collection[str] | None = None) -> Stored:
    query = _SHOWN.where(cases.c.id == as_case_id(case_id), in_scope(cases.c.problem, scope))
    found = connection.execute(query).first()
    if found is None:
        raise missing(case_id)
    return _stored(found)


def missing(case_id: str) -> NotFoundError:
    return NotFoundError(f"there is no case {quoted(case_id)}", field="case_id")


def search(
    connection: Connection,
    wanted: Search,
    scope: Collection[str] | None,
    *,
    before: str | None = None,
    limit: int,
) -> list[Stored]:
    """Newest first. `before` is the id of the last case of the page before."""
    query = _matching(_SHOWN, wanted).where(in_scope(cases.c.problem, scope))
    if before is not None:
        query = query.where(cases.c.id < before)
    return [
        _stored(row) for row in connection.execute(query.order_by(cases.c.id.desc()).limit(limit))
    ]


def all_matching(engine: Engine, wanted: Search) -> Iterator[Case]:
    """Every match, newest first, a page at a time, so that a slow reader holds no connection."""
    before = None
    while True:
        with engine.connect() as connection:
            page = search(connection, wanted, None, before=before, limit=1000)
        if not page:
            return
        yield from (stored.case for stored in page)
        before = page[-1].case.id


def _matching(query: Query, wanted: Search) -> Query:
    for name in ("problem", "reference", "label", "model_version", "flagged", "fully_tested"):
        if getattr(wanted, name) is not None:
            query = query.where(cases.c[name] == getattr(wanted, name))
    if wanted.status == "deciding":
        query = query.where(_HAS_INPUTS)
    elif wanted.status:
        query = query.where(cases.c.status == wanted.status, ~_HAS_INPUTS)
    if wanted.set_aside is not None:
        parked = _HAS_INPUTS.where(inbox.c.fault.is_not(None))
        query = query.where(parked if wanted.set_aside else ~parked)
    if wanted.test:
        query = query.where(
            exists().where(orders.c.case_id == cases.c.id, orders.c.test == wanted.test)
        )
    if wanted.actor:
        query = query.where(
            exists().where(events.c.case_id == cases.c.id, events.c.actor == wanted.actor)
        )
    if wanted.opened_from:
        query = query.where(cases.c.opened_at >= wanted.opened_from)
    if wanted.opened_before:
        query = query.where(cases.c.opened_at < wanted.opened_before)
    return query


def _stored(row: Record) -> Stored:
    return Stored(Case.from_json(row.state), row.deciding, row.fault, row.revision)


_TARGET = select(
    cases.c.id,
    cases.c.problem,
    cases.c.reference,
    cases.c.model_version,
    cases.c.sequence,
    _REVISION,
)
_TARGET_BY_ID = _TARGET.where(database.among(cases.c.id, ()))


def targets_by_id(connection: Connection, case_ids: Collection[str]) -> Sequence[Record]:
    """What intake needs to know of each of these cases."""
    if not case_ids:
        return []
    return connection.execute(_TARGET_BY_ID, {"among": list(case_ids)}).all()


def targets_by_reference(connection: Connection, references: Collection[str]) -> Sequence[Record]:
    """The same, for the cases that hold these references now, in any problem."""
    if not references:
        return []
    query = _TARGET.join(case_references, case_references.c.case_id == cases.c.id)
    return connection.execute(
        query.where(database.among(case_references.c.reference, references))
    ).all()


def reserve_reference(connection: Connection, case: Case) -> str:
    """The id of the case that holds the reference: `case`, if it was free. Locks the reference."""
    wish = {"problem": case.problem, "reference": case.reference, "case_id": case.id}
    query = insert(case_references).on_conflict_do_update(
        index_elements=["reference", "problem"], set_={"case_id": case_references.c.case_id}
    )
    return str(connection.execute(query.returning(case_references.c.case_id), wish).scalar_one())


def pass_reference(connection: Connection, case: Case) -> None:
    same = case_references.c.problem == case.problem, case_references.c.reference == case.reference
    connection.execute(update(case_references).where(*same).values(case_id=case.id))
