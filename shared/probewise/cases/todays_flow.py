"""Today's flow at a station: what a unit in shadow gets, and its verdict. No policy has a say."""

from collections.abc import Mapping
from decimal import Decimal
from itertools import compress
from typing import Any

from probewise.deciding.decision import Decision
from probewise.deciding.model import Model
from probewise.deciding.rules import spec_limit_rules_met
from probewise.terms.problem import Problem
from probewise.terms.values import Value
from probewise.wording import listed


class TodaysFlow:
    """The testing of one unit in shadow. A station drives it as it drives a `Workup`.

    Every test runs, in the logged order. A broken spec limit ends the unit, unless the past units
    show that the tester goes on after a failure.
    """

    policy_answer = None
    decision: Decision

    def __init__(self, model: Model, given: Mapping[str, Value]) -> None:
        self._model, self._problem = model, model.problem
        self._stops_at_a_failure = _stops_at_a_failure(model)
        self.values, self.spent = dict(given), Decimal(0)
        self.tests: list[str] = []
        self._fees_paid = self._problem.fees_shown_by(given)
        self.on_order = _in_turn(self._problem, given)
        self._decide()

    @property
    def next_test(self) -> str | None:
        return next(iter(self.on_order), None)

    def is_on_order(self, test: str) -> bool:
        return test in self.on_order

    def record(self, test: str, values: Mapping[str, Value], shared_by: int | None = None) -> None:
        problem = self._problem
        fees = set(problem.tests[test].fees) - self._fees_paid
        self._fees_paid |= fees
        self.spent += sum((problem.fees[fee] for fee in fees), problem.unit_price(test, shared_by))
        self.values |= values
        self.tests.append(test)
        self.on_order.remove(test)
        if self._stops_at_a_failure and spec_limit_rules_met(problem, values):
            self.on_order.clear()
        self._decide()

    def _decide(self) -> None:
        label = None if self.on_order else todays_verdict(self._model, self.values)
        is_referred = self._problem.has_spec_limits and not (self.on_order or label)
        order = tuple(self.on_order[:1])
        self.decision = Decision(order, label, is_referred, {}, _explain=self._reasons)

    def _reasons(self, decision: Decision) -> dict[str, Any]:
        problem, said = self._problem, "The unit is in shadow, and follows today's flow."
        if broken := spec_limit_rules_met(problem, self.values):
            bin = problem.program and problem.program.bins.get(broken[0].when[0].attribute)
            return {"summary": f"{said} It has {broken[0].name}.", **(bin.numbers if bin else {})}
        if not decision.referred:
            return {"summary": said}
        lacking = _lacking(self._model, self.values)
        referral = {"cause": "missing-value", "attributes": lacking, "tests": []}
        return {"summary": f"{said} It lacks {listed(lacking)}.", "referral": referral}


def todays_verdict(model: Model, values: Mapping[str, Value]) -> str | None:
    """Judge a unit by its spec limits alone. None if there are none, or if a reading is lacking."""
    problem = model.problem
    if not problem.has_spec_limits:
        return None
    if spec_limit_rules_met(problem, values):
        return problem.labels[problem.fail_position]
    return None if _lacking(model, values) else problem.labels[1 - problem.fail_position]


def _lacking(model: Model, values: Mapping[str, Value]) -> list[str]:
    """List the attributes without a value, apart from those that passed units often lack."""
    problem = model.problem
    optional = {a for test in problem.conditional_tests for a in problem.tests[test].attributes}
    optional.update(compress(problem.attributes, model.domain.often_fails if model.domain else ()))
    return [a for a in problem.attributes if values.get(a) is None and a not in optional]


def _in_turn(problem: Problem, given: Mapping[str, Value]) -> list[str]:
    wanted = {*problem.cover(problem.attributes)}
    tests = [n for n, t in problem.tests.items() if n in wanted and {*t.attributes} - given.keys()]
    if problem.program:
        return tests
    done = [name for name, test in problem.tests.items() if given.keys() >= {*test.attributes}]
    return [test for round in problem.in_rounds(tests, done) for test in round]


def _stops_at_a_failure(model: Model) -> bool:
    """Tell whether the past tester stopped. If it went on, every unit has its last test."""
    problem, baseline = model.problem, model.baseline
    usual = [test for test in problem.tests if test not in problem.conditional_tests]
    return not (baseline and usual and baseline.share_ordered.get(usual[-1]) == 1)
