"""What an answered order and a retest cost."""

from collections.abc import Mapping
from decimal import Decimal

from probewise.cases.events import Charged, ChargeKind
from probewise.cases.history.journal import Journal
from probewise.cases.results.attempts import Attempt
from probewise.cases.state import Case, Order
from probewise.terms.problem import Problem


def fees_due(case: Case, problem: Problem, test: str) -> dict[str, Decimal]:
    """Return the fees that a case would still have to pay for `test`.

    A fee is not due if it is paid, or if the case has a value that needed the same set-up.
    """
    fees = problem.tests[test].fees
    settled = {*case.fees_paid, *problem.fees_shown_by(case.values)} if fees else set()
    return {fee: problem.fees[fee] for fee in fees if fee not in settled}


def charge_order(journal: Journal, order: Order) -> None:
    """Charge an order at its quoted price, unless it has been charged already."""
    if not order.charged:
        _charge_fees(journal, order.fees, order.id)
        _charge(journal, "test", order.test, order.price, order.id)


def retested_test(case: Case, problem: Problem, attribute: str) -> str:
    """Name the test that was last run for the attribute, or else the cheapest that yields it."""
    attempts = case.attempts_at(attribute).all
    return _ordered_test(case, attempts[-1]) or problem.cheapest_test_for(attribute)


def charge_retest(journal: Journal, attribute: str, test: str, fees: Mapping[str, Decimal]) -> None:
    """Charge a retest at the current price.

    The nth retests of a panel's attributes are one run, charged once.
    """
    case = journal.case
    runs = sum(
        attempt.is_retest and _ordered_test(case, attempt) in (test, None)
        for attempt in case.attempts_at(attribute).all
    )
    if runs > case.retests.get(test, 0):
        _charge_fees(journal, fees, None)
        _charge(journal, "retest", test, journal.problem.unit_price(test), None)


def _ordered_test(case: Case, attempt: Attempt) -> str | None:
    order = case.order(attempt.order_id)
    return order.test if order else None


def _charge_fees(journal: Journal, fees: Mapping[str, Decimal], order_id: str | None) -> None:
    for fee, amount in fees.items():
        if fee not in journal.case.fees_paid:
            _charge(journal, "fee", fee, amount, order_id)


def _charge(
    journal: Journal, kind: ChargeKind, name: str, amount: Decimal, order_id: str | None
) -> None:
    day = journal.local_day
    journal.write(Charged(kind=kind, name=name, amount=amount, order_id=order_id, day=day))
