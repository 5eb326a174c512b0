"""What a case has come to, measured alike whether it followed a model or today's practice."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from probewise.cases.state import Case
from probewise.cases.todays_flow import todays_verdict
from probewise.cases.totals.standing import unordered_values
from probewise.deciding.model import Model
from probewise.terms.problem import Problem


def label_of(case: Case, model: Model) -> str | None:
    """Find a case's label. Where today's practice has not told its own, a result may imply it."""
    if not case.shadow:
        return case.label
    measured = case.outcome if case.is_outcome_measured else None
    return case.given_label or measured or todays_verdict(model, case.values)


def outcome_of(case: Case, model: Model, label: str | None) -> str | None:
    """Find a case's true label. A line's verdict stands for it, unless a pass lacks a reading."""
    if case.outcome or not model.problem.has_spec_limits:
        return case.outcome
    return label if label == model.problem.fail_label else todays_verdict(model, case.values)


def as_if_not_sampled(case: Case, model: Model) -> tuple[str | None, str | None, bool]:
    """Return the label, the outcome and whether the label is measured, where tests define it.

    A case that got those tests by the random draw keeps the label that it had without, so that it
    can stand in for those that did not.
    """
    problem, label = model.problem, label_of(case, model)
    sampled = {name for order in case.orders if order.by == "sample" for name in order.attributes}
    if problem.has_spec_limits:
        is_drawn, is_measured = bool(sampled), label == problem.fail_label
        is_measured |= todays_verdict(model, case.values) is not None
    else:
        is_drawn, is_measured = problem.defining_attribute in sampled, case.is_outcome_measured
    outcome = outcome_of(case, model, label)
    is_posted = problem.has_spec_limits and case.outcome is not None  # it stands in for no other
    if is_drawn and case.answer:
        return case.answer.label, outcome, is_posted
    return (label, outcome, True) if is_measured or is_posted else (label, None, False)


def spend_per_case(cases: Sequence[Case], problem: Problem) -> float:
    """Price every test that was run, ordered or not, for a case or for the units of a touchdown."""
    runs: Counter[str] = Counter()
    for case in cases:
        runs |= _runs(case, problem)
    sharing = len(cases) if cases[0].station else None
    fees = {fee for test in runs for fee in problem.tests[test].fees}
    tests = sum(count * problem.unit_price(test, sharing) for test, count in runs.items())
    return float(tests + sum(problem.fees[fee] for fee in fees))


def _runs(case: Case, problem: Problem) -> Counter[str]:
    """Count how often each test was run. Any value of a panel shows that it ran."""
    unordered = unordered_values(case).keys() - {*problem.known}
    tests = {*(order.test for order in case.orders if order.charged), *problem.cover(unordered)}
    explained = {name for test in tests for name in problem.tests[test].attributes}
    tests |= {problem.cheapest_test_for(name) for name in unordered - explained}

    def retests(attribute: str) -> int:
        return sum(attempt.is_retest for attempt in case.attempts_at(attribute).all)

    return Counter(
        {t: 1 + max(map(retests, problem.tests[t].attributes), default=0) for t in tests}
    )


def seconds_to_label(case: Case, since: str) -> float | None:
    """Time a case. In shadow it has its label with its last result, unless a person gives it."""
    if case.shadow or (case.station and case.finished_at):
        return _seconds(since, case.last_news_at) if case.last_news_at else None
    return _seconds(since, case.finished_at) if case.finished_at else None


def seconds_to_last_news(case: Case) -> float:
    return _seconds(
        case.opened_at, max(case.last_news_at or "", case.finished_at or "", case.opened_at)
    )


def _seconds(start: str, end: str) -> float:
    return max((datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds(), 0)
