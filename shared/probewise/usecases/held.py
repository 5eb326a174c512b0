"""Messages that could not be used: listing, repairing and discarding them."""

import json
import math
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from probewise.cases.administration import HeldDiscarded, HeldResubmitted
from probewise.cases.history.chain import Event
from probewise.cases.inputs import Result
from probewise.cases.state import Case
from probewise.errors import ConflictError, InputError
from probewise.intake.pipeline import take_in, take_in_or_refuse
from probewise.intake.privacy import Redactor
from probewise.intake.stages import UNREADABLE, Incoming
from probewise.store import events, held
from probewise.store.rows import HeldRow, HeldStatus, Place
from probewise.store.unit_of_work import UnitOfWork

_APPLIED_AT_ONCE = 500
_DISCARDED_AT_ONCE = 50  # each is an administrative event, for which others must wait


def list_held(
    work: UnitOfWork,
    *,
    status: HeldStatus = "held",
    problem: str | None = None,
    after: int,
    limit: int,
) -> list[HeldRow]:
    return held.listing(
        work.connection, work.caller.scope, status=status, problem=problem, after=after, limit=limit
    )


def place(work: UnitOfWork, after: int, size: int) -> Place:
    return held.place(work.connection, work.caller.scope, after, size)


def held_for(work: UnitOfWork, case: Case, *, limit: int) -> list[HeldRow]:
    return held.of_case(work.connection, work.caller.scope, case, limit)


def cases_with_held(work: UnitOfWork, case_ids: Collection[str]) -> set[str]:
    return held.cases_with_any(work.connection, case_ids) if case_ids else set()


def resubmitted_for(work: UnitOfWork, case: Case, *, limit: int) -> list[tuple[Event, HeldRow]]:
    """List the held messages that someone has resubmitted for a case, each with that event."""
    rows = {row.id: row for row in held.applied_to(work.connection, case.id, limit)}
    found = events.naming_case(work.connection, HeldResubmitted, case.id) if rows else []
    return [
        (event, rows[event.data.held_id])
        for event in found
        if isinstance(event.data, HeldResubmitted) and event.data.held_id in rows
    ]


def count_held(work: UnitOfWork) -> int:
    return sum(held.count_by_problem(work.connection, work.caller.scope).values())


def resubmit(
    work: UnitOfWork, held_id: int, repaired: dict[str, Any] | None, kind: str | None
) -> tuple[HeldRow, Sequence[Result]]:
    """Take a held message in again, as it is or repaired, and return it with its new results.

    If it still fails, nothing changes.
    """
    row = lock_still_held(work, held_id)
    if row.kind == UNREADABLE and not (kind and repaired):
        raise InputError("and kind are needed, since the held one cannot be read", field="message")
    body = json.loads(row.message) if repaired is None else repaired
    incoming = Incoming(kind or row.kind, body, work.caller, held=row)
    (receipt,) = take_in_or_refuse(work, [incoming])
    applied = held.lock(work.connection, work.caller.scope, held_id)
    kept = repaired and Redactor(work).text_to_keep(
        incoming.kind, repaired, work.caller, receipt.destination.problem
    )
    resubmitted = HeldResubmitted(
        held_id=row.id,
        case_id=receipt.destination.case_id,
        repaired=kept or None,
        sha256=held.content_hash(applied),
    )
    work.record(resubmitted)
    return applied, receipt.results


def discard(work: UnitOfWork, held_id: int, reason: str) -> HeldRow:
    """Take a held message off the list. It stays stored."""
    row = lock_still_held(work, held_id)
    held.mark_discarded(work.connection, row.id)
    work.record(HeldDiscarded(held_id=row.id, reason=reason, sha256=held.content_hash(row)))
    return row._replace(status="discarded")


def discard_older(work: UnitOfWork, before: datetime) -> int:
    """Discard some of the older held messages that nobody has dealt with, and return how many."""
    ids = held.lock_older(work.connection, before, _DISCARDED_AT_ONCE)
    for held_id in ids:
        discard(work, held_id, "It was held for longer than PROBEWISE_KEEP_HELD_DAYS.")
    return len(ids)


def apply_those_missed_by_opening(work: UnitOfWork, within_seconds: float = math.inf) -> bool:
    """Apply the held results whose case has opened without them.

    A result and its case's opening that come at the same moment cannot see each other.

    Only results that came `within_seconds` are looked at. It returns False if there may be more.
    """
    seconds = min(within_seconds, work.settings.hold_seconds)
    rows = held.lock_missed_by_opening(work.connection, seconds, _APPLIED_AT_ONCE)
    take_in(work, [Incoming.from_held(row) for row in rows])
    return len(rows) < _APPLIED_AT_ONCE


def lock_still_held(work: UnitOfWork, held_id: int) -> HeldRow:
    row = held.lock(work.connection, work.caller.scope, held_id)
    if row.status != "held":
        raise ConflictError(f"the message has been {row.status}")
    return row
