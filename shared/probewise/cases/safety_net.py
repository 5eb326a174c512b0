"""Finds the tests that the model skipped, and that the case then failed."""

from collections.abc import Sequence

from probewise.cases.events import ResultRecorded
from probewise.cases.history.chain import Event
from probewise.cases.state import Case
from probewise.cases.workup import Workup
from probewise.deciding.model import Model
from probewise.deciding.rules import rules_met
from probewise.terms.problem import Problem


def skipped_failures(case: Case, model: Model, events: Sequence[Event]) -> dict[str, str]:
    """Map each test that the model skips to the spec limit that these new `events` break."""
    problem = model.problem
    if not (problem.has_spec_limits and case.start and case.answer):
        return {}
    if case.answer.label == problem.fail_label and not case.switched:
        return {}
    routine = (order for order in case.orders if order.by not in ("sample", "person", "switch"))
    seen = {*case.start.attributes, *(n for o in routine if o.charged for n in o.attributes)}
    new = {e.data.attribute for e in events if isinstance(e.data, ResultRecorded)} - seen
    rules = [rule for rule in problem.spec_limit_rules if rule.when[0].attribute in new]
    broken = rules_met(problem, rules, case.values) if rules else []
    if broken and case.switched and _would_fail_it(model, case):
        return {}
    return {problem.cheapest_test_for(rule.when[0].attribute): rule.name for rule in broken}


def _would_fail_it(model: Model, case: Case) -> bool:
    """Say whether the model, had it been on, would have come to a reading that fails the unit."""
    assert case.start
    model = model.under(model.problem.replaced(mode="model", mode_until=None))
    given = {name: case.values.get(name) for name in case.start.attributes}
    workup = Workup(model, given, fully_tested=False)
    while workup.on_order:
        test = workup.on_order[0]
        workup.record(test, {n: case.values.get(n) for n in model.problem.tests[test].attributes})
    return bool(workup.decision.label == model.problem.fail_label)


def has_skipped(case: Case, problem: Problem, test: str) -> bool:
    """Tell whether the case has passed without a value of this test."""
    has_passed = case.label not in (None, problem.fail_label)
    return has_passed and not _has_values_of(case, problem, test)


def is_good_sample(case: Case, problem: Problem, test: str) -> bool:
    has_passed = case.label not in (None, problem.fail_label)
    return case.fully_tested and has_passed and _has_values_of(case, problem, test)


def _has_values_of(case: Case, problem: Problem, test: str) -> bool:
    return all(case.values.get(name) is not None for name in problem.tests[test].attributes)
