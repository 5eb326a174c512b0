"""A chart as a reader gets it: with the tests that each step runs, the rules and the counts."""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

from probewise.deciding.model import Model
from probewise.deciding.tariff import Tariff
from probewise.policies.chart import stored
from probewise.policies.chart.flow import FlowChart, comparisons_for, comparisons_text
from probewise.policies.chart.policy import tests_of
from probewise.policies.chart.stored import EndCounts
from probewise.terms.money import amount_text
from probewise.terms.rules import Rule

_MOST_RULES = 20


class Agreement(TypedDict):
    """The shares of cases in which a chart does what the policy that it imitates does."""

    ending: float
    tests: float


class ChartView(TypedDict):
    """It is JSON data, since an evaluation keeps it."""

    policy: str
    chart: dict[str, Any]  # shaped as a chart file
    defining_test: str | None
    rules: list[str]  # those that act on top of the chart, in words
    counts: EndCounts | None
    agreement: NotRequired[Agreement]  # only for the chart that is nearest to another policy


def has_chart(model: Model) -> bool:
    return stored.CHART in model.arrays


def view_of(model: Model, evaluation: Mapping[str, Any] | None = None) -> ChartView:
    """Show a model's chart. Without counts of its own, it takes those in its `evaluation`."""
    counts = model.arrays.get(stored.COUNTS)
    view = viewed(stored.chart_in(model.arrays, model.problem), model.tariff, model.policy)
    evaluated = (
        each["counts"]
        for each in (evaluation or {}).get("charts", ())
        if each["chart"] == view["chart"]
    )
    view["counts"] = next(evaluated, None) if counts is None else stored.unpacked(counts)
    return view


def viewed(chart: FlowChart, tariff: Tariff, policy: str) -> ChartView:
    problem = tariff.problem
    defining = problem.defining_attribute
    limits = problem.spec_limit_rules
    own = (*problem.defining_rules, *problem.all_rules[len(limits) :])
    rules = [f"A broken spec limit gives {problem.fail_label}."] if limits else []
    rules += [_rule_text(rule) for rule in own[:_MOST_RULES]]
    if len(own) > _MOST_RULES:
        rules.append(f"And {len(own) - _MOST_RULES:,} more.")
    return ChartView(
        policy=policy,
        chart=_with_runs(chart, tariff).document(),
        defining_test=problem.cheapest_test_for(defining) if defining else None,
        rules=rules,
        counts=None,
    )


def _with_runs(chart: FlowChart, tariff: Tariff) -> FlowChart:
    """Name each step's tests, unless every path to it has brought its value already."""
    problem, steps = tariff.problem, dict(chart.step)
    always = problem.in_rounds(t for rule in problem.all_rules if not rule.when for t in rule.order)
    from_rules = (a for tests in always for test in tests for a in problem.tests[test].attributes)
    have = {chart.first.next: {*problem.known, *from_rules}}
    for name in chart.steps_in_turn:
        step = steps[name]
        run = () if step.ask in have[name] else tests_of(step, tariff)
        steps[name] = step.model_copy(update={"run": run})
        after = have[name].union(*(problem.tests[test].attributes for test in run))
        for answer in step.answers:
            have[answer.next] = have.get(answer.next, after) & after
    return FlowChart(grown_on=chart.grown_on, start=chart.start, step=steps)


def _rule_text(rule: Rule) -> str:
    conditions = [
        f"{each.attribute} is "
        + (" or ".join(each.one_of) or comparisons_text(comparisons_for(*each.span)))
        for each in rule.when
    ]
    action = f"run {', '.join(rule.order)}" if rule.order else f"label {rule.label}"
    return f"If {', and '.join(conditions)}, {action}." if conditions else f"Always {action}."


def terms_text(model: Model) -> str:
    """State the costs and the caps that a chart was made for, and the prices of its tests."""
    problem, chart = model.problem, stored.chart_in(model.arrays, model.problem)
    tests = [test for step in _with_runs(chart, model.tariff).step.values() for test in step.run]
    if problem.defining_attribute:
        tests.append(problem.cheapest_test_for(problem.defining_attribute))
    prices = [f"{test} {amount_text(problem.tests[test].price)}" for test in dict.fromkeys(tests)]
    dearest = (
        max(problem.error_cost(true, given) for given in problem.labels) for true in problem.labels
    )
    errors = [
        f"{label} {amount_text(cost)}" for label, cost in zip(problem.labels, dearest, strict=True)
    ]
    said = [f"Prices: {', '.join(prices)}."] if prices else []
    said.append(f"A wrong label costs at most, by the true one: {', '.join(errors)}.")
    if problem.referral_cost is not None:
        said.append(f"A referral costs {amount_text(problem.referral_cost)}.")
    if problem.budget is not None:
        said.append(f"The budget is {amount_text(problem.budget)} a case.")
    if problem.max_rounds is not None:
        said.append(f"The cap on rounds is {problem.max_rounds}.")
    return " ".join(said)
