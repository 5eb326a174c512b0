"""Placing orders, and ending them."""

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import takewhile

from probewise.cases.charges import fees_due
from probewise.cases.events import OrderCancelled, OrderExpired, OrderFulfilled, OrderPlaced
from probewise.cases.history.chain import SYSTEM, instant
from probewise.cases.history.journal import Journal
from probewise.cases.state import Order


def place(
    journal: Journal,
    test_name: str,
    by: str,
    *,
    attempt: int = 1,
    actor: str = SYSTEM,
    reason: str | None = None,
    received_at: str | None = None,
) -> None:
    case, test = journal.case, journal.problem.tests[test_name]
    placed = OrderPlaced(
        order_id=f"{case.id}.{case.sequence + 1}",
        test=test_name,
        attributes=list(test.attributes),
        price=journal.problem.unit_price(test_name, journal.shared_by.get(test_name)),
        fees=fees_due(case, journal.problem, test_name),
        deadline=deadline_of(test.deadline, journal.now),
        attempt=attempt,
        by=by,
        reason=reason,
        received_at=received_at,
    )
    journal.write(placed, actor)


def deadline_of(seconds: float | None, placed_at: str) -> str | None:
    if not seconds:
        return None
    return instant(datetime.fromisoformat(placed_at) + timedelta(seconds=seconds))


def cancel(journal: Journal, orders: list[Order], reason: str, actor: str = SYSTEM) -> None:
    for order in orders:
        journal.write(OrderCancelled(order_id=order.id, test=order.test, reason=reason), actor)


def end_those_with_nothing_to_wait_for(journal: Journal) -> None:
    """Fulfil or cancel the open orders that have no result left to wait for.

    A person's order stands even if its values are known, since they asked for a new run.
    """
    case = journal.case
    for order in case.open_orders:
        if not order.unanswered:  # one of its values was withdrawn before the last came
            journal.write(OrderFulfilled(order_id=order.id, test=order.test))
        elif order.by != "person" and case.has_all(order.attributes):
            cancel(journal, [order], "Its values are already known.")


def cancel_unavailable(journal: Journal) -> None:
    unavailable = journal.problem.unavailable
    halted = [order for order in journal.case.open_orders if order.test in unavailable]
    cancel(journal, halted, "The test is unavailable.")


def expire_overdue(journal: Journal) -> None:
    for order in journal.case.open_orders:
        if order.deadline is None or order.deadline > journal.now:
            continue
        has_attempts_left = order.attempt <= journal.problem.tests[order.test].reorders
        is_placed_again = has_attempts_left and _fits_budget_again(journal, order)
        expired = OrderExpired(
            order_id=order.id,
            test=order.test,
            given_up=not is_placed_again,
            reason="No result came by the deadline.",
        )
        journal.write(expired)
        if is_placed_again:
            place(journal, order.test, order.by, attempt=order.attempt + 1)


def _fits_budget_again(journal: Journal, order: Order) -> bool:
    """Whether the budget allows a second order, at the current price, in place of this one."""
    case, problem = journal.case, journal.problem
    if problem.budget is None or order.by != "policy":
        return True
    fees = fees_due(case, problem, order.test)
    second = replace(order, price=problem.unit_price(order.test), fees=fees, charged=False)
    others = [other for other in case.open_orders if other is not order]
    return case.committed([*others, second]) <= problem.budget


def set_up_due_before(journal: Journal, test: str) -> str | None:
    """Name a step that a program always runs before this test, and that has given no result."""
    problem, values = journal.problem, journal.case.values
    steps = problem.never_skipped - problem.conditional_tests
    lost = journal.case.referral.tests if journal.case.referral else ()
    for step in takewhile(lambda earlier: earlier != test, problem.test_order):
        is_blank = all(values.get(name) is None for name in problem.tests[step].attributes)
        if (step in steps and is_blank) or (step in problem.never_skipped and step in lost):
            return step
    return None
