"""Compares a tester's verdict with the case's values, so that a failed unit never passes."""

from collections.abc import Mapping, Sequence

from probewise.cases.events import FailureUnexplained
from probewise.cases.history.journal import Journal
from probewise.deciding.rules import spec_limit_rules_met
from probewise.terms.problem import Problem
from probewise.terms.values import Value, folded

_PASSING = {"pass", "passed", "p", "ok", "good", "go", "accept", "accepted"}
_FAILING = {"fail", "failed", "f", "ng", "nok", "bad", "no-go", "reject", "rejected", "scrap"}


def note_failure(
    journal: Journal,
    blamed: Sequence[str] | None,
    actor: str,
    received_at: str,
    values: Mapping[str, Value] | None = None,
) -> bool:
    """Note that the tester has failed the unit, unless the case's values show why.

    They do if some value breaks a spec limit, and so does that of each `blamed` test. None stands
    for no such verdict. `values` are those that the case is about to get, if it has none yet.
    Returns whether an event was written.
    """
    case, problem = journal.case, journal.problem
    if blamed is None or case.has_unexplained_failure or case.status == "cancelled":
        return False
    if all(is_failure(problem, label) for label in problem.labels):
        return False
    met = spec_limit_rules_met(problem, values or case.values)
    broken = {rule.when[0].attribute for rule in met}
    if broken and broken.issuperset(map(problem.attribute_coded, blamed)):
        return False
    journal.write(FailureUnexplained(blamed=list(blamed), received_at=received_at), actor)
    return True


def is_failure(problem: Problem, label: str | None) -> bool:
    """Tell whether a label is known to agree with a tester that has failed the unit.

    Where no label is a word for a verdict, three or more are taken to name faults. Of two, either
    may be the one that passes.
    """
    if label is None:
        return False
    if problem.fail_label is not None:
        return label == problem.fail_label
    words = set(map(folded, problem.labels))
    if words & _PASSING:
        return folded(label) not in _PASSING
    return folded(label) in _FAILING if words & _FAILING else len(words) > 2
