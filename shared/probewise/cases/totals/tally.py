"""What events add to the running totals behind the metrics and the reports.

The totals are the same however a history is cut into batches. So a worker adds each batch, and an
audit counts each history whole.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from operator import add, sub
from typing import Any, NamedTuple

from probewise.cases import events
from probewise.cases.history.chain import Event
from probewise.cases.state import Case
from probewise.cases.totals.endings import ending_of
from probewise.cases.totals.standing import CaseAmounts, CompareSpend, TotalsGroup, standing_of
from probewise.deciding.miss_rate.monitor import Ending
from probewise.deciding.profile import ProfileBins
from probewise.terms.problem import Problem
from probewise.terms.subgroups import subgroup_of
from probewise.terms.values import Value


class Before(NamedTuple):
    """A case as it was before the events. The defaults are those of a case that has none."""

    status: str | None = None
    standing: tuple[TotalsGroup, CaseAmounts] | None = None
    outcome_and_label: tuple[str, str] | None = None
    ending: Ending | None = None
    was_labelled: bool = False
    orders: Mapping[str, str] = {}  # the status of each
    in_subgroups: Mapping[tuple[str, ...], Decimal | int] = {}

    @staticmethod
    def of(case: Case, terms: Problem, compare_spend: CompareSpend) -> "Before":
        if not case.sequence:
            return Before()
        return Before(
            case.status,
            standing_of(case, compare_spend),
            _outcome_and_label(case),
            ending_of(case),
            bool(case.finished_at),
            {order.id: order.status for order in case.orders},
            _in_subgroups(case, terms),
        )


class ChargeKey(NamedTuple):
    day: str
    problem: str
    kind: str
    name: str


class Charges(NamedTuple):
    amount: Decimal = Decimal(0)
    charges: int = 0


def _outcome_and_label(case: Case) -> tuple[str, str] | None:
    return (case.outcome, case.label) if case.outcome and case.label else None


def _in_subgroups(case: Case, terms: Problem) -> dict[tuple[str, ...], Decimal | int]:
    """Return what a case that has ended adds to the totals of its subgroups."""
    amounts: dict[tuple[str, ...], Decimal | int] = {}
    if terms.subgroups and (ending := ending_of(case)):
        for name, cuts in terms.subgroups.items():
            subgroup = subgroup_of(terms.attributes[name], cuts, case.values.get(name))
            labels = case.problem, str(case.model_version), name, subgroup
            amounts["subgroup_endings", *labels, *ending] = 1
            amounts["subgroup_spend", *labels] = case.spent
    return amounts


class Tally:
    def __init__(self) -> None:
        self.sums: dict[tuple[str, ...], Decimal | int] = defaultdict(int)  # by (name, *labels)
        self.charges: dict[ChargeKey, Charges] = defaultdict(Charges)
        self.cases: dict[TotalsGroup, CaseAmounts] = defaultdict(CaseAmounts)

    def count(
        self,
        case: Case,
        added: Sequence[Event],
        before: Before,
        bins: ProfileBins,
        compare_spend: CompareSpend,
        compact: Case | None = None,
    ) -> None:
        """Add what a case's new events change to the tally.

        `case` is as the `added` events have left it. If they begin with a record and go beyond it,
        `compact` is the case as that record left it.
        """
        sums, problem, was_labelled = self.sums, case.problem, before.was_labelled
        for event in added:
            match change := event.data:
                case events.ResultRecorded():
                    self._count_result(case, bins, change)
                case events.Charged():
                    day = change.day or event.time[:10]
                    self._count_charge(day, problem, change.kind, change.name, change.amount)
                case events.OrderPlaced():
                    sums["orders", problem, change.test] += 1
                case events.CaseOpened():
                    sums["cases_opened", problem] += 1
                    if change.record:
                        self._count_record(compact or case, bins, change.day or event.time[:10])
                case events.OrderExpired():
                    sums["orders_expired", problem, change.test] += 1
                case events.OrderRefused():
                    sums["orders_refused", problem, change.test] += 1
                case events.Referred():
                    sums["referrals", problem] += 1
                case events.Labelled() if not was_labelled:
                    was_labelled = True
                    sums["cases_finished", problem, change.label] += 1
        group, amounts = standing_of(case, compare_spend)
        if was_labelled:
            counted = (
                before.standing[1] if before.standing and before.was_labelled else CaseAmounts()
            )
            sums["finished_spend", problem] += amounts.spent - counted.spent
            sums["finished_tests", problem] += amounts.tests - counted.tests
        self._move("cases", problem, before.status and (before.status,), (case.status,))
        self._move("outcomes", problem, before.outcome_and_label, _outcome_and_label(case))
        version = str(case.model_version)
        old, new = (ending and (version, *ending) for ending in (before.ending, ending_of(case)))
        self._move("endings", problem, old, new)
        for key, amount in before.in_subgroups.items():
            sums[key] -= amount
        for key, amount in _in_subgroups(case, bins.problem).items():
            sums[key] += amount
        if before.standing:
            self._add_case(*before.standing, sub)
        self._add_case(group, amounts, add)

    def include(self, other: "Tally") -> None:
        for key, amount in other.sums.items():
            self.sums[key] += amount
        for charged, charges in other.charges.items():
            self.charges[charged] = Charges(*map(add, self.charges[charged], charges))
        for group, amounts in other.cases.items():
            self._add_case(group, amounts, add)

    def _count_record(self, case: Case, bins: ProfileBins, day: str) -> None:
        """Count the orders, charges and results that a compact case's events would have."""
        fees, ordered = dict[str, Decimal](), set[str]()
        for order in case.orders:
            self.sums["orders", case.problem, order.test] += 1
            if order.charged:
                self._count_charge(day, case.problem, "test", order.test, order.price)
                fees |= order.fees
                ordered.update(order.attributes)
        for fee, amount in fees.items():
            self._count_charge(day, case.problem, "fee", fee, amount)
        for name, value in case.values.items():
            self.sums["results", case.problem, "unobtainable" if value is None else "final"] += 1
            if value is not None:
                self._count_value(case, bins, name, value, is_ordered=name in ordered)

    def _count_result(self, case: Case, bins: ProfileBins, result: events.ResultRecorded) -> None:
        self.sums["results", case.problem, result.status] += 1
        if result.status == "final" and result.effect == "set":
            is_ordered = bool(result.answers)
            self._count_value(case, bins, result.attribute, result.value, is_ordered=is_ordered)

    def _count_value(
        self, case: Case, bins: ProfileBins, name: str, value: Value, *, is_ordered: bool
    ) -> None:
        # In shadow, the values of a test that someone chose to run would look like drift.
        if not (case.shadow and (case.rehearsal or name not in bins.routine)):
            version, source = str(case.model_version), "ordered" if is_ordered else "given"
            self.sums[
                "values", case.problem, version, name, source, str(bins.find(name, value))
            ] += 1

    def _count_charge(self, day: str, problem: str, kind: str, name: str, amount: Decimal) -> None:
        key = ChargeKey(day, problem, kind, name)
        so_far, count = self.charges[key]
        self.charges[key] = Charges(so_far + amount, count + 1)
        self.sums["spend", problem, kind, name] += amount

    def _add_case(
        self, group: TotalsGroup, amounts: CaseAmounts, by: Callable[[Any, Any], Any]
    ) -> None:
        self.cases[group] = CaseAmounts(*map(by, self.cases[group], amounts))

    def _move(
        self, name: str, problem: str, old: Sequence[str] | None, new: Sequence[str] | None
    ) -> None:
        for labels, change in ((old, -1), (new, 1)):
            if labels:
                self.sums[name, problem, *labels] += change
