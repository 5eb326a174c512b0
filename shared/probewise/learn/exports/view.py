"""A chart as a reader gets it: with the tests that each step runs, the rules and the counts."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, NotRequired, TypedDict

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
    runs: dict[str, str]  # by step, the tests that it orders, in words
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
    runs = _runs_of(chart, tariff)
    steps = {n: step.model_copy(update={"run": runs[n].own}) for n, step in chart.step.items()}
    return ChartView(
        policy=policy,
        chart=FlowChart(grown_on=chart.grown_on, start=chart.start, step=steps).document(),
        runs={name: run.text for name, run in runs.items() if run.own},
        defining_test=problem.cheapest_test_for(defining) if defining else None,
        rules=rules,
        counts=None,
    )


class _Run(NamedTuple):
    """The tests of a step. It has none if every path to it has brought its value already."""

    own: tuple[str, ...] = ()
    required: tuple[str, ...] = ()  # by those, and not done on every path
    is_certain: bool = True  # no path has brought its value

    @property
    def text(self) -> str:
        tests = ", then ".join(", ".join(some) for some in (self.required, self.own) if some)
        return f"Run {tests}" if self.is_certain else f"If it is missing, run {tests}"


def _runs_of(chart: FlowChart, tariff: Tariff) -> dict[str, _Run]:
    problem = tariff.problem

    def with_required(tests: Iterable[str]) -> list[str]:
        return [test for some in problem.in_rounds(tests) for test in some]

    def yielded(tests: Iterable[str]) -> set[str]:
        return {name for test in with_required(tests) for name in problem.tests[test].attributes}

    # By step, the values that every path has brought, and those that some path may have.
    always = (test for rule in problem.all_rules if not rule.when for test in rule.order)
    certain = {chart.first.next: {*problem.known, *yielded(always)}}
    possible = {chart.first.next: yielded(t for rule in problem.all_rules for t in rule.order)}
    runs = {}
    for name in chart.steps_in_turn:
        step, have = chart.step[name], certain[name]
        own = () if step.ask in have else tests_of(step, tariff)
        required = (t for t in with_required(own) if t not in own and not yielded([t]) <= have)
        runs[name] = _Run(own, tuple(required), step.ask not in possible[name])
        after = have | (yielded(own) if runs[name].is_certain else {step.ask})
        for answer in step.answers:
            certain[answer.next] = certain.get(answer.next, after) & after
            possible[answer.next] = possible.get(answer.next, set()) | possible[name] | yielded(own)
    return runs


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
    wanted = [test for run in _runs_of(chart, model.tariff).values() for test in run.own]
    wanted += (test for rule in problem.all_rules for test in rule.order)
    if problem.defining_attribute:
        wanted.append(problem.cheapest_test_for(problem.defining_attribute))
    tests = {name: problem.tests[name] for some in problem.in_rounds(wanted) for name in some}
    fees = dict.fromkeys(fee for test in tests.values() for fee in test.fees)
    prices = [f"{name} {amount_text(test.price)}" for name, test in tests.items()]
    prices += (f"the fee {fee} {amount_text(problem.fees[fee])}" for fee in fees)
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
