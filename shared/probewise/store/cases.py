"""Case rows: creating, finding, searching and updating them."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError
from sqlalchemy import (
    JSON,
    ColumnElement,
    Connection,
    cast,
    exists,
    func,
    literal_column,
    select,
    update,
)

from probewise.cases.events import OutcomeRecorded
from probewise.cases.history.chain import SYSTEM
from probewise.cases.inputs import INPUT, Input
from probewise.cases.prospects import is_in_shadow
from probewise.cases.state import Case
from probewise.errors import NotFoundError
from probewise.store.access import Scope
from probewise.store.connection.prepared import Prepared
from probewise.store.ids import as_case_id
from probewise.store.inbox import IS_QUARANTINED
from probewise.store.problems import current_revision
from probewise.store.queries import Query, among, columns_for, place_of
from probewise.store.rows import CaseHeader, CaseSearch, Place, StoredCase
from probewise.store.state_search import (
    HAS_OUTCOME,
    IS_COMPACT,
    conditions_on_state,
    has_packed_order_for,
    live_or_archived,
    summary_has_actor,
)
from probewise.store.tables import case_references, cases, events, inbox, orders
from probewise.store.writes import WriteBatch, insert_returning, rows_of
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
    "waits_until",
    "on_trial",
    "rehearsal",
    "archive",
)
_HAS_INPUTS = exists().where(inbox.c.case_id == cases.c.id)
_FAULT = (
    select(func.min(inbox.c.fault))
    .where(inbox.c.case_id == cases.c.id, IS_QUARANTINED)
    .scalar_subquery()
)
_REVISION = current_revision(cases.c.problem, cases.c.model_version)
_STORED = select(cases.c.state, _HAS_INPUTS, _FAULT, _REVISION)
_STORED_BY_ID = Prepared(_STORED.where(among(cases.c.id, ())))
_RESULTS_IN_INPUT = func.json_array_length(
    cast(inbox.c.input, JSON).op("->")(literal_column("'results'"))
)
_WAITING_RESULTS = (
    select(func.coalesce(func.sum(func.coalesce(_RESULTS_IN_INPUT, 1)), 0))
    .where(inbox.c.case_id == cases.c.id)
    .scalar_subquery()
)
_HEADERS = select(
    *columns_for(CaseHeader, cases, revision=_REVISION, waiting_results=_WAITING_RESULTS)
)
_HEADERS_BY_ID = Prepared(_HEADERS.where(among(cases.c.id, ())))
_HEADERS_BY_REFERENCE = Prepared(
    _HEADERS.join(case_references, case_references.c.case_id == cases.c.id).where(
        among(case_references.c.reference, ())
    )
)
_SEARCHED_BY_VALUE = (
    "problem",
    "reference",
    "label",
    "model_version",
    "flagged",
    "fully_tested",
    "rehearsal",
    "on_trial",
)
_IDS_PER_NOTICE = 200  # a payload holds 8,000 bytes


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
        "waits_until": case.wait and case.wait.until,
        "on_trial": case.on_trial,
        "rehearsal": case.rehearsal,
        "archive": case.archived and case.archived.bundle,
    }


def create(batch: WriteBatch, opened: Sequence[Case]) -> None:
    batch.insert(cases, [row_of(case) for case in opened])


def save(batch: WriteBatch, changed: Sequence[Case]) -> None:
    assignments = ", ".join(f"{column} = new.{column}" for column in _CHANGING)
    statement = f"UPDATE cases SET {assignments} FROM {rows_of(cases)} new WHERE cases.id = new.id"
    batch.change(statement, [row_of(case) for case in changed])


def notify(batch: WriteBatch, case_ids: Sequence[str]) -> None:
    starts = range(0, len(case_ids), _IDS_PER_NOTICE)
    batch.notify(CHANNEL, [",".join(case_ids[at : at + _IDS_PER_NOTICE]) for at in starts])


def get(connection: Connection, scope: Scope, case_id: str) -> StoredCase:
    (found,) = get_each(connection, [(scope, case_id)])
    if found is None:
        raise not_found(case_id)
    return found


def get_each(
    connection: Connection, wanted: Sequence[tuple[Scope, str]]
) -> list[StoredCase | None]:
    """Fetch several cases in one query.

    A case that does not exist, or is outside the scope beside its id, gives None.
    """
    ids = [as_case_id(case_id) or "" for _, case_id in wanted]
    rows = _STORED_BY_ID.rows(connection, among=list(filter(None, ids)))
    by_id = {stored.case.id: stored for stored in (_stored(*row) for row in rows)}
    return [
        stored if stored and scope.allows(stored.case.problem) else None
        for (scope, _), stored in zip(wanted, map(by_id.get, ids), strict=True)
    ]


def states_and_inputs(
    connection: Connection, case_ids: Collection[str]
) -> list[tuple[Case, list[Input]]]:
    """Fetch each case with the inputs that wait for it, in order, from one snapshot."""
    waiting = select(inbox.c.input).where(inbox.c.case_id == cases.c.id).order_by(inbox.c.id)
    query = select(cases.c.state, func.array(waiting.scalar_subquery()))
    return [
        (Case.from_json(state), list(_readable(inputs)))
        for state, inputs in connection.execute(query.where(among(cases.c.id, case_ids)))
    ]


def in_shadow(connection: Connection, case_ids: Collection[str]) -> set[str]:
    """Find those of the cases that are in shadow, or will be. A damaged one is not."""
    found = set()
    for case_id in case_ids:
        with suppress(ValidationError):
            if is_in_shadow(*states_and_inputs(connection, [case_id])[0]):
                found.add(case_id)
    return found


def _readable(inputs: Iterable[str]) -> Iterator[Input]:
    """Pass over an input that cannot be read. It quarantines its case, and must fail no request."""
    for text in inputs:
        with suppress(ValidationError):
            yield INPUT.validate_json(text)


def revisions_of(connection: Connection, case_ids: Collection[str]) -> list[tuple[str, str, int]]:
    """Return each case's id, its problem, and the current revision of its model."""
    query = select(cases.c.id, cases.c.problem, _REVISION).where(among(cases.c.id, case_ids))
    return [(id, problem, revision) for id, problem, revision in connection.execute(query)]


def not_found(case_id: str) -> NotFoundError:
    return NotFoundError(f"there is no case {quoted(case_id)}", field="case_id")


def search(
    connection: Connection, scope: Scope, wanted: CaseSearch, *, before: str | None, limit: int
) -> list[StoredCase]:
    """List the cases that match, newest first.

    `before` is the id of the last case of the page before.
    """
    query = _matching(_STORED, wanted).where(scope.filter(cases.c.problem))
    if before is not None:
        query = query.where(cases.c.id < before)
    query = query.order_by(cases.c.id.desc()).limit(limit)
    return [_stored(*row) for row in connection.execute(query)]


def place(
    connection: Connection, scope: Scope, wanted: CaseSearch, before: str | None, size: int
) -> Place:
    keys = _matching(select(cases.c.id), wanted).where(scope.filter(cases.c.problem))
    passed = keys.where(cases.c.id >= before).order_by(cases.c.id) if before else None
    return place_of(connection, keys, passed, size)


def _in_any_letter_case(text: str) -> str:
    """Build a regular expression that matches `text` in any letter case.

    ILIKE would know only the letters of the database's locale.
    """
    spellings = ({letter, letter.lower(), letter.upper()} for letter in text)
    return "".join(f"(?:{'|'.join(map(re.escape, sorted(each)))})" for each in spellings)


def is_of(samples: Collection[str]) -> ColumnElement[bool]:
    """Build the condition that a case is of one of these samples.

    A sample goes by its case's reference or, where there is none, by the case's id.
    """
    by_id = cases.c.id.in_(list(filter(None, map(as_case_id, samples))))
    return cases.c.reference.in_(samples) | (by_id & cases.c.reference.is_(None))


def _matching(query: Query, wanted: CaseSearch) -> Query:
    if wanted.ids is not None:
        query = query.where(cases.c.id.in_(wanted.ids))
    if wanted.problems is not None:
        query = query.where(cases.c.problem.in_(wanted.problems))
    if wanted.samples is not None:
        query = query.where(is_of(wanted.samples))
    for name in _SEARCHED_BY_VALUE:
        if getattr(wanted, name) is not None:
            query = query.where(cases.c[name] == getattr(wanted, name))
    if part := wanted.reference_contains:
        query = query.where(cases.c.reference.regexp_match(_in_any_letter_case(part)))
    if wanted.status == "deciding":
        query = query.where(_HAS_INPUTS)
    elif wanted.status:
        query = query.where(cases.c.status == wanted.status, ~_HAS_INPUTS)
    if wanted.set_aside is not None:
        parked = _HAS_INPUTS.where(IS_QUARANTINED)
        query = query.where(parked if wanted.set_aside else ~parked)
    if wanted.test:
        has_order = exists().where(orders.c.case_id == cases.c.id, orders.c.test == wanted.test)
        query = query.where(has_order | has_packed_order_for(wanted.test))
    if wanted.actor:
        has_event = exists().where(events.c.case_id == cases.c.id, events.c.actor == wanted.actor)
        has_actor = live_or_archived(has_event, summary_has_actor(wanted.actor))
        if wanted.actor == SYSTEM:  # a compact case's decisions are the service's
            has_actor |= IS_COMPACT & (cases.c.status != "shadow")
        query = query.where(has_actor)
    if wanted.with_outcome or wanted.outcome or wanted.missed is not None:
        has_event = exists().where(
            events.c.case_id == cases.c.id, events.c.type == OutcomeRecorded.type
        )
        query = query.where(live_or_archived(has_event, HAS_OUTCOME))
    query = query.where(*conditions_on_state(wanted))
    if wanted.opened_from:
        query = query.where(cases.c.opened_at >= wanted.opened_from)
    if wanted.opened_before:
        query = query.where(cases.c.opened_at < wanted.opened_before)
    return query


def _stored(state: str, deciding: bool, fault: str | None, revision: int) -> StoredCase:
    return StoredCase(Case.from_json(state), deciding, fault, revision)


def headers_by_id(connection: Connection, case_ids: Collection[str]) -> dict[str, CaseHeader]:
    """Fetch the headers of these cases, by id.

    It looks in any problem, since one batch may serve several senders. The caller must check each
    one's scope.
    """
    if not case_ids:
        return {}
    found = _HEADERS_BY_ID.all_as(CaseHeader, connection, among=list(case_ids))
    return {header.id: header for header in found}


def headers_by_reference(connection: Connection, references: Collection[str]) -> list[CaseHeader]:
    """Fetch the headers of the cases that hold these references now.

    It looks in any problem, so the caller must check each one's scope.
    """
    if not references:
        return []
    return _HEADERS_BY_REFERENCE.all_as(CaseHeader, connection, among=list(references))


def reserve_references(connection: Connection, opening: Sequence[Case]) -> dict[str, str]:
    """Reserve the references of new cases, and map each to the id of the case that holds it.

    That is the case in `opening`, if the reference was free.

    The references must differ. They are locked in one order, so that two batches cannot deadlock.
    """
    named = sorted((case.reference, case.problem, case.id) for case in opening if case.reference)
    rows = [dict(zip(("reference", "problem", "case_id"), each, strict=True)) for each in named]
    locking = "ON CONFLICT (reference, problem) DO UPDATE SET case_id = case_references.case_id"
    holders = insert_returning(
        connection, case_references, rows, "ARRAY[reference, case_id::text]", locking
    )
    return dict(holders)


def pass_reference(connection: Connection, case: Case) -> None:
    same = case_references.c.problem == case.problem, case_references.c.reference == case.reference
    connection.execute(update(case_references).where(*same).values(case_id=case.id))
