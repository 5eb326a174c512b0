"""Gives a compact case's state straight from its record, without deriving its events.

The state must be the one that those events would give, which tests/cases/test_unit_records.py
checks. That includes their numbers, since an order's id has the number of its event.
"""

from dataclasses import replace
from decimal import Decimal

from probewise.cases.charges import fees_due
from probewise.cases.events import (
    CaseChange,
    CaseOpened,
    Labelled,
    LabelNoted,
    Referred,
    UnitRecord,
)
from probewise.cases.history.chain import SYSTEM, Event
from probewise.cases.orders import deadline_of
from probewise.cases.state import Case, Disposition, Order, Referral, Start
from probewise.cases.unit_records.readings import given_in, readings_in, rounds_in, time_of
from probewise.terms.money import money_text
from probewise.terms.problem import Problem


def record_in(opening: Event) -> UnitRecord | None:
    return opening.data.record if isinstance(opening.data, CaseOpened) else None


def parts_of(opening: Event) -> tuple[CaseOpened, UnitRecord]:
    """Return the data and the record of an opening that has one."""
    assert isinstance(opening.data, CaseOpened)
    assert opening.data.record
    return opening.data, opening.data.record


def fold(case: Case, opening: Event, problem: Problem) -> list[Event]:
    """Take a case that has only had its `opening` to the end of that event's record.

    Return the event of its label or referral, if it has one. That has the hash of the opening.
    """
    opened, record = parts_of(opening)
    case.is_compact, case.values = True, given_in(record)
    case.sequence += len(record.given)
    if case.shadow:
        for reading in readings_in(record, problem):
            case.values |= reading.values
            case.sequence += len(reading.values)
    else:
        _run_tests(case, record, problem)
    if record.times and case.tested_at and (case.shadow or case.on_trial):
        case.last_news_at = time_of(case.tested_at, record.times[-1])
    if (change := _ending(case, record, opened.received_at)) is None:
        return []
    actor = opening.actor if case.shadow else SYSTEM
    ending = opening._replace(sequence=case.sequence + 1, actor=actor, data=change, body="")
    case.apply(ending)
    return [ending]


def folded(opening: Event, problem: Problem) -> tuple[Case, list[Event]]:
    """Return the compact case that this event opens, with what `fold` returns."""
    case = Case.from_events([opening])
    return case, fold(case, opening, problem)


def is_course_of(compact: Case, expanded: Case) -> bool:
    """Tell whether two cases have had the same tests, values, charges and ending.

    The model's wording may differ between releases, and its last digits between processors.
    """
    unlike = {"hash": None, "summary": None, "probabilities": None, "is_compact": False}
    return replace(compact, **unlike, attempts={}) == replace(expanded, **unlike, attempts={})  # type: ignore[arg-type]


def _run_tests(case: Case, record: UnitRecord, problem: Problem) -> None:
    answer, readings = record.policy_answer, readings_in(record, problem)
    shared_by = dict(zip(record.tests, record.shared_by, strict=False))
    for tests, by in rounds_in(record):
        if answer and answer["after"] == case.rounds:
            case.sequence += 2  # the policy's last decision, and its answer
        case.sequence, case.rounds = case.sequence + 1, case.rounds + 1
        orders = [_place(case, problem, test, by, shared_by.get(test)) for test in tests]
        for order, reading in zip(orders, readings, strict=False):
            case.values |= reading.values
            _charge(case, order)
    if answer and answer["after"] == case.rounds:
        case.sequence += 2
    case.sequence += 1 + len(record.not_run)  # the last decision, and what it cancels

    case.start, case.switched = Start(record.revision, list(record.given)), record.switched
    case.answer = Disposition(answer["label"] if answer else record.label)
    if answer:
        spent = money_text(Decimal(answer["spent"]))
        case.policy_answer = {"label": answer["label"], "spent": spent}
    case.probabilities = record.probabilities
    case.referral = Referral(**record.referral) if record.referral else None


def _place(case: Case, problem: Problem, name: str, by: str, shared_by: int | None) -> Order:
    """Add an order, which stays cancelled unless it is charged."""
    test, case.sequence = problem.tests[name], case.sequence + 1
    order = Order(
        id=f"{case.id}.{case.sequence}",
        test=name,
        attributes=list(test.attributes),
        price=problem.unit_price(name, shared_by),
        placed_at=case.opened_at,
        unanswered=list(test.attributes),
        fees=dict(sorted(fees_due(case, problem, name).items())) if test.fees else {},
        by=by,
        deadline=deadline_of(test.deadline, case.opened_at),
        status="cancelled",
        round=case.rounds,
    )
    case.orders.append(order)
    return order


def _charge(case: Case, order: Order) -> None:
    for fee, amount in order.fees.items():
        if fee not in case.fees_paid:
            case.fees_paid.append(fee)
            case.spent, case.sequence = case.spent + amount, case.sequence + 1
    case.spent += order.price
    case.sequence += len(order.attributes) + 1  # its results, and its charge
    order.unanswered, order.status, order.charged = [], "fulfilled", True


def _ending(case: Case, record: UnitRecord, received_at: str) -> CaseChange | None:
    if case.shadow:
        return LabelNoted(label=record.label, received_at=received_at) if record.label else None
    if record.label is None:
        assert case.referral
        cause = case.referral.cause
        return Referred(reason=record.summary, previous_label=None, flagged=False, cause=cause)
    return Labelled(
        label=record.label,
        previous_label=None,
        automatic=True,
        flagged=False,
        reason=record.summary,
        probabilities=record.probabilities,
        spent=case.spent,
        bin=(record.bins or {}).get("bin"),
        soft_bin=(record.bins or {}).get("soft_bin"),
    )
