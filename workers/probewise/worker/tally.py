"""What a batch adds to the running totals behind the metrics and the spend report."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from sqlalchemy import Connection

from probewise.cases.journal import Journal
from probewise.cases.state import Case
from probewise.learn.model import Model
from probewise.learn.profile import bin_of
from probewise.store import totals
from probewise.store.totals import Sums


@dataclass(slots=True)
class Before:
    """A case as it was at the start of the batch."""

    status: str | None
    verdict: tuple[str, str] | None
    was_labelled: bool
    orders: dict[str, str]

    @classmethod
    def of(cls, case: Case) -> "Before":
        orders: dict[str, str] = {order.id: order.status for order in case.orders}
        return cls(
            case.status if case.sequence else None, _verdict(case), bool(case.finished_at), orders
        )


def _verdict(case: Case) -> tuple[str, str] | None:
    return (case.outcome, case.label) if case.outcome and case.label else None


class Tally:
    def __init__(self, now: datetime, decision_seconds: float) -> None:
        self._now, self._decision_seconds = now, decision_seconds
        self._sums = Sums()
        self._charges: dict[tuple[str, str, str, str], list[Decimal]] = defaultdict(list)

    def count(self, journal: Journal, before: Before, model: Model) -> None:
        case, sums = journal.case, self._sums
        problem, received_at = case.problem, None
        for event in journal.events:
            data = event.data
            match event.type:
                case "opened":
                    sums.add(1, "cases_opened", problem)
                case "result":
                    sums.add(1, "results", problem, data["status"])
                    received_at = data["received_at"]
                    if data["status"] == "final" and data["effect"] == "set":
                        place = str(bin_of(model, data["attribute"], data["value"]))
                        source = "ordered" if data["answers"] else "given"
                        sums.add(
                            1,
                            "values",
                            problem,
                            str(case.model_version),
                            data["attribute"],
                            source,
                            place,
                        )
                case "charge":
                    amount = Decimal(data["amount"])
                    self._charges[event.time[:10], problem, data["kind"], data["name"]].append(
                        amount
                    )
                    sums.add(amount, "spend", problem, data["kind"], data["name"])
                case "decision":
                    sums.observe(self._decision_seconds, "decision_seconds", problem)
                    if received_at and data["order"]:
                        sums.observe(self._since(received_at), "result_to_order_seconds", problem)
                    received_at = None
                case "order":
                    sums.add(1, "orders", problem, data["test"])
                case "order.expired":
                    sums.add(1, "orders_expired", problem, data["test"])
                case "referral":
                    sums.add(1, "referrals", problem)
                case "label" if not before.was_labelled:
                    before.was_labelled = True
                    self._count_first_label(journal, data["label"], Decimal(data["spent"]))
                    self._compare_with_today(case, model, Decimal(data["spent"]))
        self._move("cases", problem, before.status and (before.status,), (case.status,))
        self._move("outcomes", problem, before.verdict, _verdict(case))

    def store(self, connection: Connection) -> None:
        totals.add_charges(connection, self._charges)
        totals.add(connection, self._sums)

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
            today = model.today.spend_at(model.problem, given)
            labels = case.problem, str(case.model_version)
            self._sums.add(1, "compared_cases", *labels)
            self._sums.add(spent, "compared_spend", *labels)
            self._sums.add(today, "compared_today_spend", *labels)

    def _move(
        self, name: str, problem: str, old: Sequence[str] | None, new: Sequence[str] | None
    ) -> None:
        for labels, change in ((old, -1), (new, 1)):
            if labels:
                self._sums.add(change, name, problem, *labels)

    def _since(self, time: str) -> float:
        return max((self._now - datetime.fromisoformat(time)).total_seconds(), 0)
