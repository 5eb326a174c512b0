"""Placing, cancelling and expiring orders."""

from dataclasses import replace
from datetime import datetime, timedelta

from probewise.cases.events import SYSTEM, instant
from probewise.cases.journal import Journal
from probewise.cases.state import Order
from probewise.learn.money import money_text


def place(
    journal: Journal,
    name: str,
    by: str,
    *,
    attempt: int = 1,
    actor: str = SYSTEM,
    reason: str | None = None,
) -> None:
    case, problem = journal.case, journal.problem
    test = problem.tests[name]
    due = test.deadline and datetime.fromisoformat(journal.now) + timedelta(seconds=test.deadline)
    # A value that cannot be had without a fee's set-up shows that the set-up has been done.
    settled = {*case.fees_paid, *problem.fees_shown_by(case.values)}
    data = {
        "order_id": f"{case.id}.{case.sequence + 1}",
        "test": name,
        "attributes": list(test.attributes),
        "price": money_text(test.price),
        "fees": {fee: money_text(problem.fees[fee]) for fee in test.fees if fee not in settled},
        "deadline": instant(due) if due else None,
        "attempt": attempt,
        "by": by,
    }
    journal.write("order", data | ({"reason": reason} if reason else {}), actor)


def cancel(journal: Journal, orders: list[Order], reason: str, actor: str = SYSTEM) -> None:
    for order in orders:
        data = {"order_id": order.id, "test": order.test, "reason": reason}
        journal.write("order.cancelled", data, actor)


def cancel_needless(journal: Journal) -> None:
    """Cancel orders whose values have all come by another way. A person's order stands."""
    case = journal.case
    needless = [o for o in case.open_orders if o.by != "person" and case.has_all(o.attributes)]
    cancel(journal, needless, "Its values are already known.")


def check(journal: Journal) -> bool:
    """End the orders that are overdue or cannot be run. True if there were any."""
    case, problem, before = journal.case, journal.problem, journal.case.sequence
    halted = [order for order in case.open_orders if order.test in problem.unavailable]
    cancel(journal, halted, "The test is unavailable.")
    for order in case.open_orders:
        if order.deadline and order.deadline <= journal.now:
            again = order.attempt <= problem.tests[order.test].reorders and _fits(journal, order)
            data = {"order_id": order.id, "test": order.test, "given_up": not again}
            journal.write("order.expired", data | {"reason": "No result came by the deadline."})
            if again:
                place(journal, order.test, order.by, attempt=order.attempt + 1)
    return case.sequence > before


def _fits(journal: Journal, order: Order) -> bool:
    """Whether the budget allows a second order, at today's price, in place of this one."""
    case, problem = journal.case, journal.problem
    if problem.budget is None or order.by != "policy":
        return True
    fees = {fee: problem.fees[fee] for fee in order.fees}
    twin = replace(order, price=problem.tests[order.test].price, fees=fees, charged=False)
    others = [other for other in case.open_orders if other is not order]
    return case.committed([*others, twin]) <= problem.budget
