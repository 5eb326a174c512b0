"""Compares a tester's verdict with the values that it sent, so that a failed unit never passes."""

from collections.abc import Sequence
from typing import NamedTuple

from probewise.cases.inputs import Result
from probewise.deciding.rules import rules_met
from probewise.errors import InputError
from probewise.terms.problem import Problem
from probewise.terms.values import Value, folded
from probewise.wording import listed


class UnexplainedFailure(NamedTuple):
    error: InputError
    attribute: str  # the one to hold, which keeps the model from giving the label


def unexplained_failure(
    problem: Problem, blamed: Sequence[str], results: Sequence[Result]
) -> UnexplainedFailure | None:
    """Say why a unit that its tester failed could pass here, or return None if it cannot.

    It cannot if one of its `results` breaks a spec limit. A problem with other labels than a
    tester's has nothing to compare.
    """
    if not (problem.has_spec_limits or {"pass", "fail"} & set(map(folded, problem.labels))):
        return None
    values: dict[str, Value] = {}
    for each in results:
        gives_way = (
            each.attribute in values and problem.attributes[each.attribute].retest == "first"
        )
        if each.value is not None and each.status != "preliminary" and not gives_way:
            values[each.attribute] = each.value
    if values and problem.has_spec_limits and rules_met(problem, problem.spec_limit_rules, values):
        return None
    known = filter(None, map(problem.attribute_coded, blamed))
    error = InputError(
        f"the tester failed this unit{f' for {listed(blamed)}' if blamed else ''}, but none of its "
        "values breaks a spec limit of the problem; give the case its label, and discard this",
        field="failed",
    )
    return UnexplainedFailure(error, next(iter([*known, *values, *problem.attributes])))
