"""Which of a problem's rules apply to which cases."""

import math
from collections.abc import Container, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.batch import Batch, Encoder, Known
from probewise.deciding.incidence import Incidence
from probewise.terms.problem import Problem
from probewise.terms.rules import Rule
from probewise.terms.values import Value


class RuleTable:
    """R rules as arrays over their conditions, so that hundreds take as long to check as one."""

    def __init__(self, problem: Problem, rules: Sequence[Rule]) -> None:
        conditions = [condition for rule in rules for condition in rule.when]
        attributes = [problem.attributes[condition.attribute] for condition in conditions]
        self.labels: Indices = np.array(  # (R,) -1 for a rule that orders tests
            [
                -1 if r.label is None else problem.labels.index(problem.label(r.label))
                for r in rules
            ],
            np.intp,
        )
        self._ends = np.cumsum([0, *(len(rule.when) for rule in rules)])
        self._has_one_each = all(len(rule.when) == 1 for rule in rules)
        self._columns = np.array([problem.columns[c.attribute] for c in conditions], np.intp)
        self._least, self._most = np.reshape([c.span for c in conditions], (-1, 2)).T
        ranges = [attribute.range or (-math.inf, math.inf) for attribute in attributes]
        self._floors, self._ceilings = np.reshape(ranges, (-1, 2)).T
        self._on_categories = np.flatnonzero([bool(c.one_of) for c in conditions])
        most_codes = max((len(attribute.categories) for attribute in attributes), default=0)
        self._allowed = np.zeros((len(self._on_categories), most_codes + 1), bool)
        for allowed, at in zip(self._allowed, self._on_categories, strict=True):
            for category in conditions[at].one_of:
                allowed[attributes[at].category_code(category)] = True

    def applying(self, cases: Batch) -> Flags:
        """Tell, as (n, R) flags, whether all the conditions of each rule hold."""
        # A bound meets a comparison only if every value that it allows does. NaN meets none.
        least = most = values = cases.values[:, self._columns]
        if cases.sides.any():
            sides = cases.sides[:, self._columns]
            least = np.where(sides < 0, self._floors, values)
            most = np.where(sides > 0, self._ceilings, values)
        holds: Flags = (least >= self._least) & (most <= self._most)
        if self._on_categories.size:
            codes = np.fmax(values[:, self._on_categories], -1).astype(np.intp)  # -1 for NaN
            holds[:, self._on_categories] = self._allowed[np.arange(len(self._allowed)), codes]
        if self._has_one_each:
            return holds
        failed_so_far = np.zeros((len(cases), holds.shape[1] + 1), np.intp)
        np.cumsum(~holds, axis=1, out=failed_so_far[:, 1:])
        applies: Flags = failed_so_far[:, self._ends[1:]] == failed_so_far[:, self._ends[:-1]]
        return applies

    def first_forcing_a_label(self, applies: Flags) -> tuple[Indices, Indices]:
        """Find the rows to which a forcing rule applies, and the first such rule for each."""
        forcing = applies & (self.labels >= 0)
        rows = np.flatnonzero(forcing.any(axis=1))
        return rows, forcing[rows].argmax(axis=1)


def rules_met(problem: Problem, rules: Sequence[Rule], values: Mapping[str, Value]) -> list[Rule]:
    """List those of `rules` that apply to one case."""
    applies = RuleTable(problem, rules).applying(Encoder(problem).batch([Known(values)]))[0]
    return [rule for rule, does in zip(rules, applies, strict=True) if does]


def spec_limit_rules_met(
    problem: Problem, values: Mapping[str, Value], among: Container[str] | None = None
) -> list[Rule]:
    """List the ways in which one case breaks spec limits: any, or those `among` some attributes."""
    in_doubt = {
        name: value
        for name, value in values.items()
        if (among is None or name in among) and problem.may_meet_a_rule(name, value)
    }
    if not any(value is not None for value in in_doubt.values()):
        return []
    rules = [rule for rule in problem.spec_limit_rules if rule.when[0].attribute in in_doubt]
    return rules_met(problem, rules, in_doubt) if rules else []


def broken_spec_limits(problem: Problem, values: Floats, sides: NDArray[np.int8]) -> Flags:
    """Find the (n, A) values that certainly lie outside their spec limits."""
    cases = Batch.of_values(problem, values, sides)
    rules = problem.spec_limit_rules
    about = Incidence.of([[rule.when[0].attribute] for rule in rules], problem.attributes)
    broken: Flags = RuleTable(problem, rules).applying(cases) @ about > 0
    return broken
