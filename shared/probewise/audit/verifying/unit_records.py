"""Checks a station's record of a unit, and holds its expanded events to it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from probewise.audit.models import Models
from probewise.audit.verifying.conformance import HistoryError, ModelTerms, conforming_case
from probewise.cases.events import CaseOpened, DecisionMade, Labelled, Referred, UnitRecord
from probewise.cases.history.chain import Event
from probewise.cases.state import Case
from probewise.cases.unit_records.expanding import expanded
from probewise.cases.unit_records.folding import folded
from probewise.terms.problem import Problem


class CheckedHistory(NamedTuple):
    case: Case
    events: Sequence[Event]  # as they are stored
    news: Sequence[Event]  # the events that were counted and announced
    compact: Case | None = None  # the case as its record left it


def checked_history(
    history: Sequence[Event], terms: Mapping[tuple[str, int], ModelTerms], models: Models
) -> CheckedHistory:
    """Fold a history, with or without a record. Raises `HistoryError` if it breaks a rule."""
    opened = history[0].data
    if not (isinstance(opened, CaseOpened) and opened.record):
        return CheckedHistory(conforming_case(history, terms), history, history)
    of_model, record = terms.get((opened.problem, opened.model_version)), opened.record
    if of_model is None or record.revision not in of_model.prices:
        raise HistoryError(1, "its model was never published, or never had this revision")
    problem = models.terms(opened.problem, record.revision)
    if fault := _fault_of(opened, record, problem):
        raise HistoryError(1, f"its record {fault}")
    compact, ending = folded(history[0], problem)
    news = [history[0], *ending, *history[compact.sequence :]]
    if len(history) == 1:
        return CheckedHistory(compact, history, news, compact)
    case = conforming_case(history, terms)
    derived = expanded(history[0], problem).events
    for stored, due in zip_longest(history[1 : compact.sequence], derived):
        if stored is None or _essence(stored) != _essence(due):
            raise HistoryError(due.sequence, "the events do not say what its record says")
    return CheckedHistory(case, history, news, compact)


def _essence(event: Event) -> tuple[object, ...]:
    """Leave out the model's figures and wording, which a record lacks and a replay checks."""
    match change := event.data:
        case DecisionMade():
            change = replace(change, probabilities={}, reasons={})
        case Labelled():
            change = replace(change, probabilities=None, reason="")
        case Referred():
            change = replace(change, reason="")
    return event.time, event.actor, change


def _fault_of(opened: CaseOpened, record: UnitRecord, problem: Problem) -> str | None:
    ordered = [*record.tests, *record.not_run]
    if not (opened.station and opened.tested_at):
        return "is no station's"
    if len({*ordered} & problem.tests.keys()) != len(ordered):
        return "has an unknown test, or one twice"
    names = [*record.given, *(a for test in record.tests for a in problem.tests[test].attributes)]
    if not len({*names} & problem.attributes.keys()) == len(names) == len(record.values):
        return "does not have one value for each attribute"
    if len(record.times) != len(record.tests) or len(record.shared_by) not in (
        0,
        len(record.tests),
    ):
        return "does not describe each test once"
    if not all(0 <= units <= problem.sites for units in record.shared_by):
        return "shares a test among more units than there are sites"
    if record.label not in (None, *problem.labels):
        return "has no such label"
    if opened.shadow:
        return "has orders in shadow" if record.rounds or record.not_run else None
    if sum(record.rounds) != len(ordered) or min(record.rounds, default=1) < 1:
        return "has a test that no decision orders"
    if (record.label is None) != bool(record.referral):
        return "must either label or refer"
    if opened.fully_tested != bool(record.policy_answer):
        return "must have the policy's own answer just if the unit was drawn"
    return None
