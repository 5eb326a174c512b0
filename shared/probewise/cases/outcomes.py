"""The outcome that a case posts itself, where a test defines the label."""

from dataclasses import replace

from probewise.cases.decisions import Deciding, DecisionError
from probewise.cases.events import OutcomeRecorded
from probewise.cases.history.journal import Journal
from probewise.deciding.defining_test import measured_label


def post_measured_outcome(journal: Journal) -> Deciding:
    """Keep a case's outcome in step with the result that defines its label.

    The model is asked too, since a result that is held or unusual settles nothing yet.
    """
    case, definition = journal.case, journal.problem.label_from
    if definition is None or case.status == "cancelled":
        return
    standing = case.outcome if case.is_outcome_measured else None
    value = case.values.get(definition.attribute)
    label = None if value is None else measured_label(journal.problem, value)
    if label is not None:
        try:
            known = case.known(without_open_orders=True)
            decision = yield replace(known, has_ended=True)
        except DecisionError:
            return
        label = label if decision.reasons.get("basis") == "measured" else None
    if label != standing:
        journal.write(OutcomeRecorded(label=label, measured=True))
