"""Finds the tests that the model skipped, and that the case then failed."""

from collections.abc import Sequence

from probewise.cases.chain import Event
from probewise.cases.events import ResultRecorded
from probewise.cases.state import Case
from probewise.learn.problem import Problem
from probewise.learn.rules import rules_met


def skipped_failures(case: Case, problem: Problem, events: Sequence[Event]) -> dict[str, str]:
    """Test -> the limit that one of these new `events` has broken."""
    if not (problem.has_limits and case.start and case.answer):
        return {}
    if case.answer.label == problem.fail_label:
        return {}
    routine = (order for order in case.orders if order.by not in ("sample", "person"))
    seen = {*case.start.attributes, *(n for o in routine if o.charged for n in o.attributes)}
    new = {e.data.attribute for e in events if isinstance(e.data, ResultRecorded)} - seen
    rules = [rule for rule in problem.limit_rules if rule.when[0].attribute in new]
    broken = rules_met(problem, rules, case.values) if rules else []
    return {problem.cheapest_test_for(rule.when[0].attribute): rule.name for rule in broken}


def has_skipped(case: Case, problem: Problem, test: str) -> bool:
    """Whether the case has passed without a value of this test."""
    has_passed = case.label not in (None, problem.fail_label)
    return has_passed and not _has_values_of(case, problem, test)


def is_good_sample(case: Case, problem: Problem, test: str) -> bool:
    has_passed = case.label not in (None, problem.fail_label)
    return case.fully_tested and has_passed and _has_values_of(case, problem, test)


def _has_values_of(case: Case, problem: Problem, test: str) -> bool:
    return all(case.values.get(name) is not None for name in problem.tests[test].attributes)
