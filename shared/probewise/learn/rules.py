"""Which of a problem's rules apply to which cases."""

from collections.abc import Mapping

import numpy as np

from probewise.learn.batch import Batch, Encoder, Flags, Known
from probewise.learn.problem import Condition, Problem, Rule
from probewise.learn.values import Value, folded


def applying_rules(problem: Problem, cases: Batch) -> Flags:
    """(n, rules) whether all the conditions of each rule hold."""
    applies = np.ones((len(cases), len(problem.rules)), bool)
    for index, rule in enumerate(problem.rules):
        for condition in rule.when:
            applies[:, index] &= _holds(problem, condition, cases)
    return applies


def broken_limits(problem: Problem, values: Mapping[str, Value]) -> list[Rule]:
    """The hard limits, which are the rules that force a label, that apply to one case."""
    applies = applying_rules(problem, Encoder(problem).batch([Known(values)]))[0]
    return [
        rule
        for index, rule in enumerate(problem.rules)
        if rule.label is not None and applies[index]
    ]


def _holds(problem: Problem, condition: Condition, cases: Batch) -> Flags:
    column = problem.columns[condition.attribute]
    values, sides = cases.values[:, column], cases.sides[:, column]
    if condition.one_of:
        codes = problem.attributes[condition.attribute].codes_by_spelling
        return np.isin(values, [codes[folded(category)] for category in condition.one_of])
    # A bound meets a comparison only if every value that it allows does. NaN meets none.
    floor, ceiling = problem.attributes[condition.attribute].range or (-np.inf, np.inf)
    least, most = np.where(sides < 0, floor, values), np.where(sides > 0, ceiling, values)
    holds = np.ones(len(cases), bool)
    for limit, compare, side in (
        (condition.above, np.greater, least),
        (condition.at_least, np.greater_equal, least),
        (condition.below, np.less, most),
        (condition.at_most, np.less_equal, most),
    ):
        if limit is not None:
            holds &= compare(side, limit)
    return holds
