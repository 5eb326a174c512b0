"""Finds the tests that the model skipped, and that the case then failed."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress

from probewise.cases.events import ResultRecorded
from probewise.cases.history.chain import Event
from probewise.cases.state import Case
from probewise.cases.workup import Workup
from probewise.deciding.model import Model
from probewise.deciding.rules import spec_limit_rules_met
from probewise.terms.problem import Problem
from probewise.terms.rules import Rule
from probewise.terms.values import Value


def skipped_failures(case: Case, model: Model, events: Sequence[Event]) -> dict[str, str]:
    """Map each test that the model skips to the spec limit that these new `events` break."""
    problem = model.problem
    recorded = {e.data.attribute for e in events if isinstance(e.data, ResultRecorded)}
    if case.is_compact:  # its opening has brought all its values
        recorded = set(case.values)
    if case.shadow and recorded and not case.rehearsal:
        found = escapes_in_shadow(model, case.values)
        earlier = {name: value for name, value in case.values.items() if name not in recorded}
        known = escapes_in_shadow(model, earlier) if found else {}
        return {test: limit for test, limit in found.items() if test not in known}
    if not (problem.has_spec_limits and case.start and case.answer):
        return {}
    if case.answer.label == problem.fail_label and not case.switched:
        return {}
    routine = (order for order in case.orders if order.by not in ("sample", "person", "switch"))
    seen = {*case.start.attributes, *(n for o in routine if o.charged for n in o.attributes)}
    if case.logged is not None:  # a log goes on where its case has stopped, as at a lost step
        planned = model.in_mode(model.mode_of_logs).sure_tests @ model.tariff.yielding > 0
        seen.update(compress(problem.attributes, planned))
    broken = spec_limit_rules_met(problem, case.values, among=recorded - seen)
    if broken and case.switched and would_fail(model, case.values, case.start.attributes):
        return {}
    return by_test(problem, broken)


def escapes_in_shadow(model: Model, values: Mapping[str, Value]) -> dict[str, str]:
    """Do the same for a unit in shadow that the model would surely have passed.

    It counts only once other units follow the model.
    """
    problem = model.problem
    is_at_stake = problem.has_spec_limits and problem.live_share_in_force
    if not (broken := is_at_stake and spec_limit_rules_met(problem, values)):
        return {}
    workup = _as_if_on(model, values, problem.known)
    has_passed = workup.decision.label not in (None, problem.fail_label)
    return by_test(problem, broken) if has_passed and workup.values.keys() <= values.keys() else {}


def by_test(problem: Problem, broken: Iterable[Rule]) -> dict[str, str]:
    return {problem.cheapest_test_for(rule.when[0].attribute): rule.name for rule in broken}


def would_fail(model: Model, values: Mapping[str, Value], given: Iterable[str]) -> bool:
    """Say whether the model, had it been on, would have come to a reading that fails the unit.

    `given` are the attributes that the unit came with.
    """
    return bool(_as_if_on(model, values, given).decision.label == model.problem.fail_label)


def _as_if_on(model: Model, values: Mapping[str, Value], given: Iterable[str]) -> Workup:
    model = model.under(model.problem.replaced(mode="model", mode_until=None))
    workup = Workup(model, {name: values.get(name) for name in given}, fully_tested=False)
    while test := workup.next_test:
        workup.record(test, {n: values.get(n) for n in model.problem.tests[test].attributes})
    return workup


def has_skipped(case: Case, problem: Problem, test: str) -> bool:
    """Tell whether the case has passed without a value of this test.

    A tester that only logs has passed its unit before the case could be referred.
    """
    has_passed = case.label not in (None, problem.fail_label)
    if case.logged is not None and case.status == "referred":
        has_passed = not case.has_unexplained_failure
    return has_passed and not _has_values_of(case, problem, test)


def is_good_sample(case: Case, problem: Problem, test: str) -> bool:
    has_passed = case.label not in (None, problem.fail_label)
    return case.fully_tested and has_passed and _has_values_of(case, problem, test)


def _has_values_of(case: Case, problem: Problem, test: str) -> bool:
    return all(case.values.get(name) is not None for name in problem.tests[test].attributes)
