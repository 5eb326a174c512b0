"""The running totals that need a clock besides the events."""

from datetime import datetime

from probewise.cases import events
from probewise.cases.history.journal import Journal
from probewise.cases.totals.tally import Before
from probewise.store.totals import Sums


def measure(
    sums: Sums, journal: Journal, before: Before, now: datetime, decision_seconds: float
) -> None:
    def since(time: str) -> float:
        return max((now - datetime.fromisoformat(time)).total_seconds(), 0)

    case, result_received_at, was_labelled = journal.case, None, before.was_labelled
    for event in journal.news:
        match change := event.data:
            case events.ResultRecorded():
                result_received_at = change.received_at
            case events.DecisionMade():
                sums.observe(decision_seconds, "decision_seconds", case.problem)
                if result_received_at and change.order and not case.station:
                    sums.observe(since(result_received_at), "result_to_order_seconds", case.problem)
                result_received_at = None
            case events.Labelled() if not was_labelled:
                was_labelled = True
                sums.observe(since(case.opened_at), "time_to_label_seconds", case.problem)
