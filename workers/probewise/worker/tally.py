"""What a batch adds to the running totals behind the metrics and the spend report."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from probewise.cases import events
from probewise.cases.answers import ending_of
from probewise.cases.journal import Journal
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
    outcome_and_label: tuple[str, str] | None
    ending: Ending | None
    was_labelled: bool
    orders: dict[str, str]

    @classmethod
    def of(cls, case: Case) -> "Before":
        orders: dict[str, str] = {order.id: order.status for order in case.orders}
        return cls(
            case.status if case.sequence else None,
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
        self._today_spend: dict[Hashable, Decimal] = {}  # most cases of a batch share one

    def count(self, journal: Journal, before: Before, model: Model) -> None:
        case, sums = journal.case, self._sums
        problem, result_received_at, was_labelled = case.problem, None, before.was_labelled
        for event in journal.events:
            match change := event.data:
                case events.ResultRecorded():
                    self._count_result(case, model, change)
                    result_received_at = change.received_at
                case events.Charged():
                    day = event.time[:10]
                    self._charges[day, problem, change.kind, change.name].append(change.amount)
                    sums.add(change.amount, "spend", problem, change.kind, change.name)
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
                    self._count_first_label(journal, change.label, change.spent)
                    self._compare_with_today(case, model, change.spent)
        self._move("cases", problem, before.status and (before.status,), (case.status,))
        self._move("outcomes", problem, before.outcome_and_label, _outcome_and_label(case))
        version = str(case.model_version)
        old, new = (ending and (version, *ending) for ending in (before.ending, ending_of(case)))
        self._move("endings", problem, old, new)

    def store(self, batch: WriteBatch) -> None:
        totals.add_charges(batch, self._charges)
        totals.add(batch, self._sums)

    def _count_result(self, case: Case, model: Model, result: events.ResultRecorded) -> None:
        self._sums.add(1, "results", case.problem, result.status)
        if result.status == "final" and result.effect == "set":
            version, source = str(case.model_version), "ordered" if result.answers else "given"
            bin_number = str(bin_of(model, result.attribute, result.value))
            self._sums.add(1, "values", case.problem, version, result.attribute, source, bin_number)

    def _count_first_label(self, journal: Journal, label: str, spent: Decimal) -> None:
        case, sums, full_price = journal.case, self._sums, journal.problem.full_price
        sums.add(1, "cases_finished", case.problem, label)
        sums.add(spent, "finished_spend", case.problem)
        sums.add(max(full_price - spent, Decimal(0)), "spend_avoided", case.problem)
        sums.add(sum(order.charged for order in case.orders), "finished_tests", case.problem)
        sums.observe(self._since(case.opened_at), "time_to_label_seconds", case.problem)

    def _compare_with_today(self, case: Case, model: Model, spent: Decimal) -> None:
        """Values that came unordered cost the case nothing, so they are left out of today's too."""
        if model.today:
            bought = {name for order in case.orders if order.charged for name in order.attributes}
            given = {name: value for name, value in case.values.items() if name not in bought}
            key = model, frozenset((name, value is None) for name, value in given.items())
            if key not in self._today_spend:
                self._today_spend[key] = model.today.spend_at(model.problem, given)
            labels = case.problem, str(case.model_version)
            self._sums.add(1, "compared_cases", *labels)
            self._sums.add(spent, "compared_spend", *labels)
            self._sums.add(self._today_spend[key], "compared_today_spend", *labels)

    def _move(
        self, name: str, problem: str, old: Sequence[str] | None, new: Sequence[str] | None
    ) -> None:
        for labels, change in ((old, -1), (new, 1)):
            if labels:
                self._sums.add(change, name, problem, *labels)

    def _since(self, time: str) -> float:
        return max((self._now - datetime.fromisoformat(time)).total_seconds(), 0)
