"""Where a case is counted in the totals behind the overview and the metrics, and with what.

Both follow from the case's state alone. So when a case changes, the totals lose what it counted
for and gain what it counts for now, and they always describe the cases as they stand. The schema's
fourth migration derives the same from the events.
"""

from collections.abc import Callable, Mapping
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from probewise.cases.state import Case
from probewise.learn.values import Value

TodaySpend = Callable[[int, Mapping[str, Value]], Decimal | None]
"""What today's practice spends under a revision, given some values for free; None if unknown."""


class Group(NamedTuple):
    day: str  # of the opening, in UTC
    problem: str
    revision: int  # under which the case began, if its saving counts; otherwise 0
    status: str
    label: str  # empty for none
    outcome: str  # likewise


class Amounts(NamedTuple):
    cases: int = 0
    spent: Decimal = Decimal(0)
    tests: int = 0  # orders that were charged
    seconds_to_label: Decimal = Decimal(0)
    cases_with_today: int = 0  # whose saving counts, and whose model knows today's practice
    today_spend: Decimal = Decimal(0)


def has_saving(case: Case) -> bool:
    """Tests are saved only where the service ended the testing with a label. A case that a person
    has cut short, or that was referred, is cheap for another reason."""
    return case.status == "labelled" and case.answer is not None and case.answer.label is not None


def standing_of(case: Case, today_spend: TodaySpend) -> tuple[Group, Amounts]:
    revision = case.start.revision if case.start and has_saving(case) else 0
    today = today_spend(revision, _unordered_values(case)) if revision else None
    group = Group(
        case.opened_at[:10],
        case.problem,
        revision,
        case.status,
        case.label or "",
        case.outcome or "",
    )
    return group, Amounts(
        cases=1,
        spent=case.spent,
        tests=sum(order.charged for order in case.orders),
        seconds_to_label=_seconds_to_label(case),
        cases_with_today=int(today is not None),
        today_spend=today or Decimal(0),
    )


def _unordered_values(case: Case) -> dict[str, Value]:
    """They cost the case nothing, so they are left out of today's spend too."""
    bought = {name for order in case.orders if order.charged for name in order.attributes}
    return {name: value for name, value in case.values.items() if name not in bought}


def _seconds_to_label(case: Case) -> Decimal:
    if case.finished_at is None:
        return Decimal(0)
    taken = datetime.fromisoformat(case.finished_at) - datetime.fromisoformat(case.opened_at)
    return Decimal(f"{taken.total_seconds():.6f}")
