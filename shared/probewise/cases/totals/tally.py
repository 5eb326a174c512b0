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
    ) -> None:
        """Add what a case's new events change to the tally.

        `case` is as the `added` events have left it.
        """
        sums, problem, was_labelled = self.sums, case.problem, before.was_labelled
        for event in added:
            match change := event.data:
                case events.ResultRecorded():
                    self._count_result(case, bins, change)
                case events.Charged():
                    self._count_charge(change.day or event.time[:10], problem, change)
                case events.OrderPlaced():
                    sums["orders", problem, change.test] += 1
                case events.CaseOpened():
                    sums["cases_opened", problem] += 1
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

    def _count_result(self, case: Case, bins: ProfileBins, result: events.ResultRecorded) -> None:
        self.sums["results", case.problem, result.status] += 1
        # In shadow, the values of a test that someone chose to run would look like drift.
        is_chosen = case.shadow and (case.rehearsal or result.attribute not in bins.routine)
        if result.status == "final" and result.effect == "set" and not is_chosen:
            version, source = str(case.model_version), "ordered" if result.answers else "given"
            bin_number = str(bins.find(result.attribute, result.value))
            self.sums["values", case.problem, version, result.attribute, source, bin_number] += 1

    def _count_charge(self, day: str, problem: str, charge: events.Charged) -> None:
        key = ChargeKey(day, problem, charge.kind, charge.name)
        amount, count = self.charges[key]
        self.charges[key] = Charges(amount + charge.amount, count + 1)
        self.sums["spend", problem, charge.kind, charge.name] += charge.amount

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
