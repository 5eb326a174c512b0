"""What the cases of a period have cost, saved and missed, as they stand now."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import NamedTuple, TypeVar

from probewise.store import problems, totals
from probewise.store.rows import CaseTotalRow, SpendRow
from probewise.store.unit_of_work import UnitOfWork

_Key = TypeVar("_Key", bound=Hashable)


@dataclass
class Saving:
    """Cases whose saving counts, beside what another practice would have spent on them."""

    cases: int = 0
    spent: Decimal = Decimal(0)
    baseline: Decimal = Decimal(0)

    @property
    def saved(self) -> Decimal:
        return self.baseline - self.spent

    @property
    def share(self) -> Decimal:
        return self.saved / self.baseline if self.baseline else Decimal(0)

    @property
    def baseline_per_case(self) -> Decimal:
        return self.baseline / (self.cases or 1)

    def add(self, cases: int, spent: Decimal, baseline: Decimal) -> None:
        self.cases += cases
        self.spent += spent
        self.baseline += baseline


class Cases(NamedTuple):
    """Cases that stand alike. `model_version` is 0 unless their saving counts."""

    row: CaseTotalRow
    model_version: int


@dataclass
class Figures:
    cases: Counter[str] = field(default_factory=Counter)  # by status
    spent: dict[str, Decimal] = field(default_factory=lambda: defaultdict(Decimal))  # by status
    labels: Counter[str] = field(default_factory=Counter)
    outcomes: Counter[str] = field(default_factory=Counter)  # of the labelled cases
    missed: Counter[str] = field(default_factory=Counter)  # by outcome
    tests: int = 0  # of the labelled cases
    seconds_to_label: Decimal = Decimal(0)  # likewise
    against_today: Saving = field(default_factory=Saving)
    against_every_test: Saving = field(default_factory=Saving)

    def add(self, cases: Cases) -> None:
        row = cases.row
        self.cases[row.status] += row.cases
        self.spent[row.status] += row.spent
        if row.status != "labelled":
            return
        self.labels[row.label] += row.cases
        self.tests += row.tests
        self.seconds_to_label += row.seconds_to_label
        if row.outcome:
            self.outcomes[row.outcome] += row.cases
            self.missed[row.outcome] += row.cases * (row.label != row.outcome)
        if row.revision:
            self.against_every_test.add(row.cases, row.spent, row.full_spend)
        if row.cases_with_today:
            self.against_today.add(row.cases, row.spent, row.today_spend)

    def per_labelled_case(self, amount: Decimal | int) -> Decimal:
        return Decimal(amount) / (self.cases["labelled"] or 1)


def cases_opened(
    work: UnitOfWork, first: date | None = None, last: date | None = None, *, by_day: bool = False
) -> list[Cases]:
    """Return the totals of the cases opened in a period, for every problem within reach.

    Days are in each problem's time zone, and both ends are included.
    """
    rows = totals.cases_opened(work.connection, work.caller.scope, first, last, by_day=by_day)
    versions = problems.versions_by_revision(work.connection, work.caller.scope)
    return [Cases(row, versions[row.problem, row.revision] if row.revision else 0) for row in rows]


def spend_by_day(
    work: UnitOfWork, problem: str | None, first_day: date | None, last_day: date | None
) -> list[SpendRow]:
    """Add up the spend by the day of the charge, whenever its case was opened."""
    return totals.spend_by_day(work.connection, work.caller.scope, problem, first_day, last_day)


def figures_by(key: Callable[[Cases], _Key], found: Iterable[Cases]) -> dict[_Key, Figures]:
    """Add up the cases' figures by `key`. A key that no case has gives empty figures."""
    grouped: dict[_Key, Figures] = defaultdict(Figures)
    for cases in found:
        grouped[key(cases)].add(cases)
    return grouped


def by_problem(found: Iterable[Cases]) -> dict[str, Figures]:
    return figures_by(lambda cases: cases.row.problem, found)


def by_model(found: Iterable[Cases]) -> dict[tuple[str, int], Figures]:
    """Add up the figures of the cases whose saving counts, by problem and model version."""
    saving = (cases for cases in found if cases.model_version)
    return figures_by(lambda cases: (cases.row.problem, cases.model_version), saving)
