"""Where a case is counted in the totals behind the overview and the metrics, and with what.

Both follow from the case's state alone. So when a case changes, the totals lose what it counted
for and gain what it counts for now, and they always describe the cases as they stand.
"""

from collections.abc import Callable, Mapping
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from probewise.cases.state import Case
from probewise.terms.problem import Problem
from probewise.terms.values import Value


class ComparedSpend(NamedTuple):
    """What other practices would have spent on a case."""

    every_test: Decimal = Decimal(0)
    baseline: Decimal | None = None  # None if the model has no baseline


CompareSpend = Callable[[int, Mapping[str, Value]], ComparedSpend]
"""Gives that spend under a revision, for a case that has some values for free."""


class TotalsGroup(NamedTuple):
    day: str  # of the opening, in the time zone that the problem had then
    problem: str
    revision: int  # under which the case began, if its saving counts; otherwise 0
    status: str
    label: str  # empty for none
    outcome: str  # likewise


class CaseAmounts(NamedTuple):
    cases: int = 0
    spent: Decimal = Decimal(0)
    tests: int = 0  # orders that were charged
    seconds_to_label: Decimal = Decimal(0)
    cases_with_today: int = 0  # whose saving counts, and whose model has a baseline
    today_spend: Decimal = Decimal(0)
    full_spend: Decimal = Decimal(0)  # on every test that they lacked, if their saving counts


def has_saving(case: Case) -> bool:
    """Tell whether a case counts towards the saving.

    Tests are saved only where the service ended the testing with a label. A case that a person has
    cut short, or that was referred, is cheap for another reason.
    """
    return case.status == "labelled" and case.answer is not None and case.answer.label is not None


def standing_of(case: Case, compare_spend: CompareSpend) -> tuple[TotalsGroup, CaseAmounts]:
    revision = case.start.revision if case.start and has_saving(case) else 0
    compared = compare_spend(revision, unordered_values(case)) if revision else ComparedSpend()
    group = TotalsGroup(
        case.opened_on or case.opened_at[:10],
        case.problem,
        revision,
        case.status,
        case.label or "",
        case.outcome or "",
    )
    return group, CaseAmounts(
        cases=1,
        spent=case.spent,
        tests=sum(order.charged for order in case.orders),
        seconds_to_label=_seconds_to_label(case),
        cases_with_today=int(compared.baseline is not None),
        today_spend=compared.baseline or Decimal(0),
        full_spend=compared.every_test,
    )


def every_test_spend(terms: Problem, given: Mapping[str, Value]) -> Decimal:
    """Work out what testing everything costs for a case that has the `given` values for free."""
    waived, lacking = terms.fees_shown_by(given), terms.attributes.keys() - {*given, *terms.known}

    def yields(tests: list[str]) -> set[str]:
        return {name for test in tests for name in terms.tests[test].attributes}

    def price(tests: list[str]) -> Decimal:
        fees = {fee for test in tests for fee in terms.tests[test].fees}
        return terms.price_of(tests) - sum(terms.fees[fee] for fee in fees & waived)

    # A panel may yield given values too, and still be the cheapest way to the others, or the only.
    usual = [test for test in terms.cover(terms.attributes) if lacking & yields([test])]
    exact = terms.cover(lacking)
    return min(price(usual), price(exact)) if yields(exact) == lacking else price(usual)


def unordered_values(case: Case) -> dict[str, Value]:
    """Find the values that cost the case nothing, and would cost no other practice anything."""
    bought = {name for order in case.orders if order.charged for name in order.attributes}
    return {name: value for name, value in case.values.items() if name not in bought}


def _seconds_to_label(case: Case) -> Decimal:
    if case.finished_at is None:
        return Decimal(0)
    taken = datetime.fromisoformat(case.finished_at) - datetime.fromisoformat(case.opened_at)
    return Decimal(f"{taken.total_seconds():.6f}")
