"""What people and stations ask for: labels, orders, cancellations, claims and repairs."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from probewise.cases import inputs
from probewise.cases.events import instant
from probewise.config.limits import enforce
from probewise.errors import ConflictError, InputError, NotFoundError
from probewise.intake.desk import Desk, message_text
from probewise.intake.stream import UNREADABLE
from probewise.intake.tickets import Sender, Ticket
from probewise.store import cases, events, held, inbox, orders, problems
from probewise.store.database import Record
from probewise.store.ids import split_order_id
from probewise.wording import quoted, unknown

Request = inputs.Label | inputs.AddOrder | inputs.Cancel | inputs.Outcome


def ask(desk: Desk, case_id: str, request: Request, sender: Sender) -> str:
    """Put a person's request in the inbox, and return the case's id."""
    stored = cases.get(desk.connection, case_id, sender.scope)
    case = stored.case
    problem = desk.catalog.problem(desk.connection, case.problem, stored.revision)
    if isinstance(request, inputs.Label | inputs.Outcome):
        request.label = problem.label(request.label, "label")
    if not isinstance(request, inputs.Outcome) and desk.is_cancelled(case.id):
        raise ConflictError("the case is cancelled")
    if isinstance(request, inputs.AddOrder):
        problem.test(request.test, "test")
        enforce("max_case_events", case.sequence + 1, "events in the case")
        if request.test in problem.unavailable:
            raise ConflictError(f"{quoted(request.test)} is marked unavailable", field="test")
        if not stored.deciding and request.test in (order.test for order in case.open_orders):
            raise ConflictError(f"{quoted(request.test)} is already on order", field="test")
    inbox.add(desk.connection, [(case.id, case.problem, sender.actor, request)])
    return case.id


def retry_case(desk: Desk, case_id: str, sender: Sender) -> str:
    """Give the inputs of a case that was set aside back to the workers."""
    stored = cases.get(desk.connection, case_id, sender.scope)
    if stored.fault is None:
        raise ConflictError("the case is not set aside")
    inbox.set_aside(desk.connection, stored.case.id, None)
    data = {"case_id": stored.case.id, "fault": stored.fault}
    events.record_administration(desk.connection, "case.retried", sender.actor, data)
    return stored.case.id


def set_availability(desk: Desk, name: str, test: str, available: bool, sender: Sender) -> None:
    events.begin_administration(desk.connection)
    active = problems.named(desk.connection, name, sender.scope)
    problem = desk.catalog.problem(desk.connection, name, active.revision)
    problem.test(test, "test")
    down = set(problem.unavailable) - {test} if available else {*problem.unavailable, test}
    amend(desk, name, {"unavailable": sorted(down)}, sender)


def amend(desk: Desk, name: str, changes: Mapping[str, Any], sender: Sender) -> None:
    problems.named(desk.connection, name, sender.scope)
    problems.amend(desk.connection, name, changes, sender.actor)
    inbox.add_checks(desk.connection)


def claim(
    desk: Desk,
    station: str,
    seconds: float,
    problem: str,
    tests: Collection[str],
    most: int,
    sender: Sender,
) -> Sequence[Record]:
    problems.named(desk.connection, problem, sender.scope)
    known = {
        test
        for model in problems.models_of(desk.connection, problem)
        for test in desk.catalog.problem(desk.connection, problem, model.revision).tests
    }
    for test in tests:
        if test not in known:
            raise unknown("test", test, sorted(known), "tests")
    claimed = orders.claim(desk.connection, station, seconds, problem, tests, most)
    _log_leases(desk, claimed, station, sender)
    return claimed


def lease(desk: Desk, order_id: str, station: str, seconds: float, sender: Sender) -> Record:
    """Claim one order, extend its lease or, with zero seconds, give it back."""
    key = split_order_id(order_id)
    order = key and cases.get(desk.connection, key[0], sender.scope).case.order(order_id.lower())
    if not key or not order:
        raise NotFoundError(f"there is no order {quoted(order_id)}", field="order_id")
    leased = orders.renew(desk.connection, key, station, seconds)
    if leased is None:
        raise ConflictError(
            "another station holds the order"
            if order.status == "open"
            else f"the order is {order.status}"
        )
    _log_leases(desk, [leased], station, sender)
    return leased


def _log_leases(desk: Desk, leased: Sequence[Record], station: str, sender: Sender) -> None:
    def claim_of(row: Record) -> inputs.Claim:
        order_id = f"{row.case_id}.{row.sequence}"
        return inputs.Claim(order_id=order_id, station=station, until=instant(row.until))

    inbox.add(desk.connection, [(r.case_id, r.problem, sender.actor, claim_of(r)) for r in leased])


def resubmit(
    desk: Desk,
    held_id: int,
    repaired: dict[str, Any] | None,
    sender: Sender,
    kind: str | None = None,
) -> Record:
    """Take a held message in again, as it is or repaired. If it still fails, nothing changes."""
    row = _still_held(desk, held_id, sender)
    if row.kind == UNREADABLE and not (kind and repaired):
        raise InputError("and kind are needed, since the held one cannot be read", field="message")
    kind = kind or row.kind
    ticket = Ticket(kind, json.loads(row.message) if repaired is None else repaired, sender)
    desk.retry(row, ticket)
    if ticket.error:
        raise ticket.error
    data = {
        "held_id": row.id,
        "case_id": ticket.case_id,
        "repaired": repaired and message_text(repaired),
    }
    events.record_administration(desk.connection, "held.resubmitted", sender.actor, data)
    return held.locked(desk.connection, held_id, None)


def discard(desk: Desk, held_id: int, reason: str, sender: Sender) -> Record:
    """Take a held message off the list. It stays stored."""
    held.settle(desk.connection, _still_held(desk, held_id, sender).id, "discarded")
    data = {"held_id": held_id, "reason": reason}
    events.record_administration(desk.connection, "held.discarded", sender.actor, data)
    return held.locked(desk.connection, held_id, None)


def _still_held(desk: Desk, held_id: int, sender: Sender) -> Record:
    row = held.locked(desk.connection, held_id, sender.scope)
    if row.status != "held":
        raise ConflictError(f"the message has been {row.status}")
    return row
