"""Refuses a complete problem whose parts do not fit each other."""

from probewise.config.caps import enforce
from probewise.errors import ConflictError, InputError
from probewise.terms.problem import PATIENT_AGE, Problem
from probewise.terms.rules import Condition
from probewise.terms.values import folded
from probewise.wording import listed, quoted, unknown

_YEARS = ("a", "y", "yr", "yrs", "year", "years")


def checked(problem: Problem) -> Problem:
    """Return the problem if its parts fit each other, and raise an `InputError` otherwise."""
    enforce("max_attributes", len(problem.attributes), "attributes")
    enforce("max_labels", len(problem.labels), "labels")
    _check_codes(problem)
    _check_tests(problem)
    _check_labels(problem)
    _check_rules(problem)
    _check_spec_limits(problem)
    _check_label_from(problem)
    _check_subgroups(problem)
    _check_program(problem)
    if problem.mode_until and not problem.off_switch:
        raise InputError("ends the off switch, which is not set; give a mode", field="mode_until")
    if problem.fallback == "order-everything" and not problem.max_miss:
        raise InputError("needs a maximum miss rate (max_miss) to monitor", field="fallback")
    return problem


def _check_codes(problem: Problem) -> None:
    _ = problem.attributes_by_code
    age = problem.attribute_coded(PATIENT_AGE)
    if age and folded(problem.attributes[age].unit or "a") not in _YEARS:
        raise InputError(f"{PATIENT_AGE} gives whole years", field=f"attributes.{age}.unit")
    for name, attribute in problem.attributes.items():
        for category in attribute.category_codes.values():
            if attribute.category_code(category) is None:
                raise unknown(
                    "category",
                    category,
                    attribute.categories,
                    f"attributes.{name}.category_codes",
                )


def _check_tests(problem: Problem) -> None:
    for name, test in problem.tests.items():
        if not test.has_price:
            raise InputError("field required", field=f"tests.{name}.price")
        for attribute in test.attributes:
            problem.attribute(attribute, f"tests.{name}.attributes")
        for fee in test.fees:
            if fee not in problem.fees:
                raise unknown("fee", fee, problem.fees, f"tests.{name}.fees")
        for required in test.requires:
            problem.test(required, f"tests.{name}.requires")
        if len(set(test.attributes)) < len(test.attributes) or len(set(test.fees)) < len(test.fees):
            raise InputError("names an attribute or a fee twice", field=f"tests.{name}")
    for name in problem.known:
        problem.attribute(name, "known")
    for field in ("unavailable", "reinstated"):
        for name in getattr(problem, field):
            problem.test(name, field)
    _ = problem.tests_in_turn


def _check_program(problem: Problem) -> None:
    if not (program := problem.program):
        return
    _ = problem.never_skipped, problem.conditional_tests
    problem.tests_named(program.movable, "program.movable")
    for name in program.bins:
        problem.attribute(name, "program.bins")
    if sorted(problem.test_order) != sorted(problem.tests):
        raise InputError("must have each test once", field="program.found.order")
    places = {name: place for place, name in enumerate(problem.test_order)}
    for name, test in problem.tests.items():
        if later := [first for first in test.requires if places[first] > places[name]]:
            raise InputError(
                f"{listed(later)} runs after it in the logs, and their order stands",
                field=f"tests.{name}.requires",
            )
    if program.sites > 1 and problem.budget is not None:
        raise InputError("cannot hold for a unit that shares its tests with others", field="budget")


def _check_labels(problem: Problem) -> None:
    for true, cost in problem.error_costs.items():
        for label in [true, *(cost if isinstance(cost, dict) else ())]:
            if label not in problem.labels:
                raise unknown("label", label, problem.labels, "error costs")
    for true in problem.labels:
        if true not in problem.error_costs:
            raise InputError(
                f"label {quoted(true)} has no error cost; the labels are {listed(problem.labels)}"
            )
        cost = problem.error_costs[true]
        if isinstance(cost, dict) and (left := set(problem.labels) - {true} - set(cost)):
            raise InputError(
                f"no error cost for giving {listed(sorted(left))} when the truth is {quoted(true)}"
            )
    for field in ("prevalence", "max_miss"):
        for label in getattr(problem, field):
            if label not in problem.labels:
                raise unknown("label", label, problem.labels, field)
    total, whole = sum(problem.prevalence.values()), len(problem.prevalence) == len(problem.labels)
    if abs(total - 1) > 1e-6 if whole else total >= 1:
        raise InputError(
            f"the shares add up to {total:g}; over all labels they must make 1",
            field="prevalence",
        )


def _check_rules(problem: Problem) -> None:
    for index, rule in enumerate(problem.rules):
        field = f"rule {quoted(rule.name)}"
        if rule.name in (earlier.name for earlier in problem.rules[:index]):
            raise InputError("two rules have this name", field=field)
        for test in rule.order:
            problem.test(test, field)
        if rule.label is not None:
            problem.label(rule.label, field)
        for condition in rule.when:
            check_condition(problem, condition, field)


def check_condition(problem: Problem, condition: Condition, field: str) -> None:
    attribute = problem.attribute(condition.attribute, field)
    if bool(condition.one_of) != (attribute.kind == "category"):
        how = "one_of" if attribute.kind == "category" else "above or below"
        raise InputError(
            f"{quoted(condition.attribute)} is a {attribute.kind}; use {how}", field=field
        )
    for category in condition.one_of:
        if attribute.category_code(category) is None:
            raise unknown("category", category, attribute.categories, field)


def _check_label_from(problem: Problem) -> None:
    if problem.confirm and not problem.label_from:
        raise InputError("needs label_from, which names the test that confirms", field="confirm")
    if not (definition := problem.label_from):
        return
    check_condition(problem, definition, "label_from")
    both = {problem.label(each, "label_from") for each in (definition.label, definition.otherwise)}
    if others := sorted(set(problem.labels) - both):
        raise InputError(f"never gives the label {listed(others)}", field="label_from")
    if definition.attribute in problem.known:
        why = f"{quoted(definition.attribute)} is known at the opening, so no test is left to skip"
        raise InputError(why, field="label_from")
    if problem.has_spec_limits:
        raise InputError(
            "cannot stand beside spec limits, which give the label", field="label_from"
        )
    confirmed = {problem.label(label, "confirm") for label in problem.confirm}
    for rule in problem.rules:
        if rule.label is not None and problem.label(rule.label) in confirmed:
            raise InputError(
                f"would give {quoted(rule.label)} without the test that must confirm it; let it "
                "order that test instead",
                field=f"rule {quoted(rule.name)}",
            )


def _check_subgroups(problem: Problem) -> None:
    for name, cuts in problem.subgroups.items():
        is_category = problem.attribute(name, "subgroups").kind == "category"
        if is_category == bool(cuts):
            why = "has categories, and takes no cuts" if is_category else "is a number; give cuts"
            raise InputError(f"{quoted(name)} {why}", field="subgroups")
        if list(cuts) != sorted(set(cuts)):
            raise InputError(f"the cuts of {quoted(name)} must rise", field="subgroups")
        enforce("max_categories", len(cuts) + 1, f"ranges of {quoted(name)}")


def _check_spec_limits(problem: Problem) -> None:
    for name, attribute in problem.attributes.items():
        if not attribute.limits:
            continue
        field = f"limits of {quoted(name)}"
        if bool(attribute.limits.one_of) != (attribute.kind == "category"):
            how = "one_of" if attribute.kind == "category" else "low or high"
            raise InputError(f"it is a {attribute.kind}; use {how}", field=field)
        for category in attribute.limits.one_of:
            if attribute.category_code(category) is None:
                raise unknown("category", category, attribute.categories, field)
    if problem.has_spec_limits and len(problem.labels) != 2:
        raise InputError(
            f"spec limits take two labels, to pass and to fail, but there are "
            f"{listed(problem.labels)}; merge those that fail with --positive"
        )
    if problem.has_spec_limits and problem.fail_label is None:
        raise InputError("must name the label that a broken spec limit gives", field="fail_label")
    if problem.fail_label is not None:
        problem.label(problem.fail_label, "fail_label")


def refuse_if_retired(name: str, problem: Problem) -> None:
    if problem.retired:
        raise ConflictError(
            f"{quoted(name)} is retired; `probewise problems set --no-retired` brings it back",
            field="problem",
        )
