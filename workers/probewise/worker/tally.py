"""What a batch adds to the running totals behind the metrics and the spend report."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from operator import add, sub
from typing import Any

from probewise.cases import events
from probewise.cases.answers import ending_of
from probewise.cases.journal import Journal
from probewise.cases.standing import Amounts, Group, TodaySpend, has_saving, standing_of
from probewise.cases.state import Case
from probewise.learn.miss_limit.watch import Ending
from probewise.learn.model import Model
from probewise.learn.profile import bin_of
from probewise.store import totals
from probewise.store.totals import Sums
from probewise.store.writes import WriteBatch


@dataclass(frozen=True, slots=True)
class Before:
    """A case as it was at the start of the batch."""

    status: str | None
    standing: tuple[Group, Amounts] | None
    outcome_and_label: tuple[str, str] | None
    ending: Ending | None
    was_labelled: bool
    orders: dict[str, str]

    @classmethod
    def of(cls, case: Case, today_spend: TodaySpend) -> "Before":
        orders: dict[str, str] = {order.id: order.status for order in case.orders}
        return cls(
            case.status if case.sequence else None,
            standing_of(case, today_spend) if case.sequence else None,
            _outcome_and_label(case),
            ending_of(case),
            bool(case.finished_at),
            orders,
        )


def _outcome_and_label(case: Case) -> tuple[str, str] | None:
    return (case.outcome, case.label) if case.outcome and case.label else None


class Tally:
    def __init__(self, now: datetime, decision_seconds: float) -> None:
        self._now, self._decision_seconds = now, decision_seconds
        self._sums = Sums()
        self._charges: dict[tuple[str, str, str, str], list[Decimal]] = defaultdict(list)
        self._cases: dict[Group, Amounts] = defaultdict(Amounts)

    def count(
        self, journal: Journal, before: Before, model: Model, today_spend: TodaySpend
    ) -> None:
        case, sums = journal.case, self._sums
        problem, result_received_at, was_labelled = case.problem, None, before.was_labelled
        group, amounts = standing_of(case, today_spend)
        for event in journal.events:
            match change := event.data:
                case events.ResultRecorded():
                    self._count_result(case, model, change)
                    result_received_at = change.received_at
                case events.Charged():
                    day = event.time[:10]
                    self._charges[day, problem, change.kind, change.name].append(change.amount)
                    sums.add(change.amount, "spend", problem, change.kind, change.name)
                    if was_labelled:
                        sums.add(change.amount, "finished_spend", problem)
                case events.DecisionMade():
                    sums.observe(self._decision_seconds, "decision_seconds", problem)
                    if result_received_at and change.order and not case.station:
                        seconds = self._since(result_received_at)
                        sums.observe(seconds, "result_to_order_seconds", problem)
                    result_received_at = None
                case events.OrderPlaced():
                    sums.add(1, "orders", problem, change.test)
                case events.CaseOpened():
                    sums.add(1, "cases_opened", problem)
                case events.OrderExpired():
                    sums.add(1, "orders_expired", problem, change.test)
                case events.Referred():
                    sums.add(1, "referrals", problem)
                case events.Labelled() if not was_labelled:
                    was_labelled = True
                    self._count_first_label(journal, change)
        if was_labelled:
            counted = before.standing[1].tests if before.standing and before.was_labelled else 0
            sums.add(amounts.tests - counted, "finished_tests", problem)
        self._move("cases", problem, before.status and (before.status,), (case.status,))
        self._move("outcomes", problem, before.outcome_and_label, _outcome_and_label(case))
        version = str(case.model_version)
        old, new = (ending and (version, *ending) for ending in (before.ending, ending_of(case)))
        self._move("endings", problem, old, new)
        if before.standing:
            self._add_case(*before.standing, sub)
        self._add_case(group, amounts, add)

    def store(self, batch: WriteBatch) -> None:
        totals.add_charges(batch, self._charges)
        totals.add_cases(batch, self._cases)
        totals.add(batch, self._sums)

    def _count_result(self, case: Case, model: Model, result: events.ResultRecorded) -> None:
        self._sums.add(1, "results", case.problem, result.status)
        if result.status == "final" and result.effect == "set":
            version, source = str(case.model_version), "ordered" if result.answers else "given"
            bin_number = str(bin_of(model, result.attribute, result.value))
            self._sums.add(1, "values", case.problem, version, result.attribute, source, bin_number)

    def _count_first_label(self, journal: Journal, labelled: events.Labelled) -> None:
        """The charges that follow it, in this batch too, are added one by one."""
        case, sums = journal.case, self._sums
        sums.add(1, "cases_finished", case.problem, labelled.label)
        sums.add(labelled.spent, "finished_spend", case.problem)
        if has_saving(case):
            avoided = max(journal.problem.full_price - labelled.spent, Decimal(0))
            sums.add(avoided, "spend_avoided", case.problem)
        sums.observe(self._since(case.opened_at), "time_to_label_seconds", case.problem)

    def _add_case(self, group: Group, amounts: Amounts, by: Callable[[Any, Any], Any]) -> None:
        self._cases[group] = Amounts(*map(by, self._cases[group], amounts))

    def _move(
        self, name: str, problem: str, old: Sequence[str] | None, new: Sequence[str] | None
    ) -> None:
        for labels, change in ((old, -1), (new, 1)):
            if labels:
                self._sums.add(change, name, problem, *labels)

    def _since(self, time: str) -> float:
        return max((self._now - datetime.fromisoformat(time)).total_seconds(), 0)
