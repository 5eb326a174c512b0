"""Checks a chart against a problem, and spells its names as the problem does."""

import math
import warnings
from collections.abc import Iterable
from graphlib import CycleError
from itertools import pairwise
from typing import Any

from probewise.deciding.tariff import Tariff
from probewise.errors import InputError
from probewise.policies.chart.flow import Answer, FlowChart, Step, Way, range_text
from probewise.terms.attribute import Attribute
from probewise.terms.units import are_one_unit
from probewise.terms.values import folded
from probewise.wording import listed, quoted, unknown

MOST_PATHS = 1024

_Span = tuple[float, float]
_Possible = dict[str, _Span | frozenset[str]]
"""By attribute, the numbers or the categories that the answers on the way have left."""


def check_links(chart: FlowChart) -> None:
    """Refuse a chart in which a case could get lost or go round, or a step is never reached."""
    ways = [(chart.first, "start"), *((a, _place(*place)) for place, a in chart.answers())]
    for way, place in ways:
        if way.next is not None and way.next not in chart.step:
            raise unknown("step", way.next, chart.step, place)
    try:
        in_turn = chart.steps_in_turn
    except CycleError as error:
        loop = " to ".join(error.args[1])
        raise InputError(
            f"it leads back to itself: {loop}", field=f"step {error.args[1][0]}"
        ) from None
    paths = dict.fromkeys(chart.step, 0) | {chart.first.next: 1}
    for name in in_turn:
        if not paths[name]:
            said = f"nothing leads to it from step {chart.first.next}, where the chart starts"
            raise InputError(
                said if chart.first.next else "nothing leads to it", field=f"step {name}"
            )
        for answer in chart.step[name].answers:
            paths[answer.next] = paths.get(answer.next, 0) + paths[name]
    if paths[None] > MOST_PATHS:
        raise InputError(f"the chart has more than {MOST_PATHS:,} paths from its start to an end")


def checked_chart(chart: FlowChart, tariff: Tariff) -> FlowChart:
    """Return the chart in the problem's spelling. Refuse a gap, an overlap or an unknown name."""
    check_links(chart)
    steps, possible = {}, {chart.first.next: _Possible()}
    for name in chart.steps_in_turn:
        steps[name] = step = _checked_step(name, chart.step[name], tariff, possible[name])
        for at, answer in enumerate(step.answers):
            after = _narrowed(possible[name], step, answer)
            if _is_empty(after.get(step.ask)) and not any(map(_is_empty, possible[name].values())):
                said = "earlier answers leave no value that it takes"
                warnings.warn(f"{_place(name, at)}: {said}", stacklevel=2)
            possible[answer.next] = _either(possible.get(answer.next, after), after)
    start = chart.start and Way(**_checked_way(chart.start, tariff, "start"))
    in_order = {name: steps[name] for name in chart.step}
    return FlowChart(grown_on=chart.grown_on, start=start, step=in_order)


def _place(step: str | None, answer: int) -> str:
    return f"step {step}, answer {answer + 1}"


def _spelled(kind: str, name: str, known: Iterable[str], place: str) -> str:
    alike = [each for each in known if folded(each) == folded(name)]
    if name not in alike and len(alike) != 1:
        raise unknown(kind, name, known, place)
    return name if name in alike else alike[0]


def _checked_step(name: str, step: Step, tariff: Tariff, possible: _Possible) -> Step:
    problem, place = tariff.problem, f"step {name}"
    asked = _spelled("attribute", step.ask, problem.attributes, place)
    attribute = problem.attributes[asked]
    if tariff.comes_with_the_label[problem.columns[asked]]:
        raise InputError(
            f"{quoted(asked)} comes with the test that gives the label, so no step can ask about "
            "it; end the answer that leads here with measure = true",
            field=place,
        )
    if step.unit and not attribute.unit:
        said = (
            f"the problem declares no unit for {quoted(asked)}; declare it there, or leave it out"
        )
        raise InputError(said, field=place)
    if step.unit and attribute.unit and not are_one_unit(step.unit, attribute.unit, problem):
        said = (
            f"its unit is {quoted(step.unit)}, but {quoted(asked)} is in {quoted(attribute.unit)}"
        )
        raise InputError(said, field=place)
    run = tuple(dict.fromkeys(_spelled("test", test, problem.tests, place) for test in step.run))
    if run and not any(asked in problem.tests[test].attributes for test in run):
        raise InputError(f"no test in run yields {quoted(asked)}", field=place)
    if defining := [test for test in run if tariff.is_defining[tariff.tests.index(test)]]:
        said = f"{quoted(defining[0])} gives the label, so it is run by an end with measure = true"
        raise InputError(said, field=place)
    for flag in ("otherwise", "failed", "unclear"):
        if len(both := [at + 1 for at, a in enumerate(step.answers) if getattr(a, flag)]) > 1:
            raise InputError(f"answers {both[0]} and {both[1]} both have {flag}", field=place)
    answers = [
        answer.model_copy(update=_checked_way(answer, tariff, _place(name, at)))
        for at, answer in enumerate(step.answers)
    ]
    left = possible.get(asked)
    if attribute.categories:
        answers = _by_category(
            name, answers, attribute, left if isinstance(left, frozenset) else None
        )
    else:
        _check_ranges(name, answers, left if isinstance(left, tuple) else (-math.inf, math.inf))
    return Step(ask=asked, unit=attribute.unit, run=run, answers=tuple(answers))


def _checked_way(way: Way, tariff: Tariff, place: str) -> dict[str, Any]:
    if way.measure and not tariff.is_defining.any():
        raise InputError("measure needs a test that defines the label; see label_from", field=place)
    label = way.label and tariff.problem.label(way.label, place)
    return {"next": way.next, "label": label, "refer": way.refer, "measure": way.measure}


def _by_category(
    step: str, answers: list[Answer], attribute: Attribute, possible: frozenset[str] | None
) -> list[Answer]:
    """Check that each category has one answer, and name those that `otherwise` stands for."""
    owners: dict[str, int] = {}
    for at, answer in enumerate(answers):
        if answer.comparisons:
            said = (
                f"the attribute has categories, so use one_of with {listed(attribute.categories)}"
            )
            raise InputError(said, field=_place(step, at))
        for raw in answer.one_of:
            if (code := attribute.category_code(raw)) is None:
                raise unknown("category", raw, attribute.categories, _place(step, at))
            if (first := owners.setdefault(attribute.categories[code], at)) != at:
                said = f"answers {first + 1} and {at + 1} overlap: both take {quoted(raw)}"
                raise InputError(said, field=f"step {step}")
    rest = [c for c in attribute.categories if c not in owners and (not possible or c in possible)]
    taker = next((at for at, answer in enumerate(answers) if answer.otherwise), None)
    if rest and taker is None:
        raise InputError(f"there is a gap: no answer takes {listed(rest)}", field=f"step {step}")
    if taker is not None and not (rest or answers[taker].failed):
        said = "the other answers take every category, so delete this one"
        raise InputError(said, field=_place(step, taker))
    named = [[c for c in attribute.categories if owners.get(c) == at] for at in range(len(answers))]
    return [
        answer.model_copy(
            update={"one_of": tuple(rest if at == taker else own), "otherwise": False}
        )
        for at, (answer, own) in enumerate(zip(answers, named, strict=True))
    ]


def _check_ranges(step: str, answers: list[Answer], possible: _Span) -> None:
    """Check that each number which can come to this step has one answer."""
    for at, answer in enumerate(answers):
        if answer.one_of or answer.otherwise:
            said = "the attribute is a number, so use below, at_most, at_least or above"
            raise InputError(said, field=_place(step, at))
    spans = sorted((*a.span, at + 1) for at, a in enumerate(answers) if a.comparisons)
    for (_, most, one), (least, other_most, other) in pairwise(spans):
        if least <= most:
            both = range_text(least, min(most, other_most))
            said = f"answers {min(one, other)} and {max(one, other)} overlap: both take {both}"
            raise InputError(said, field=f"step {step}")
    starts = [-math.inf, *(math.nextafter(most, math.inf) for _, most, _ in spans)]
    ends = [*(math.nextafter(least, -math.inf) for least, _, _ in spans), math.inf]
    for start, end in zip(starts, ends, strict=True):
        least, most = max(start, possible[0]), min(end, possible[1])
        if least <= most and least < math.inf and most > -math.inf:
            said = f"there is a gap: no answer takes {range_text(least, most)}"
            raise InputError(said, field=f"step {step}")


def _narrowed(possible: _Possible, step: Step, answer: Answer) -> _Possible:
    before, named = possible.get(step.ask), frozenset(answer.one_of)
    if named:
        return possible | {step.ask: named & before if isinstance(before, frozenset) else named}
    if not answer.comparisons:
        return possible
    least, most = before if isinstance(before, tuple) else answer.span
    return possible | {step.ask: (max(least, answer.span[0]), min(most, answer.span[1]))}


def _is_empty(left: _Span | frozenset[str] | None) -> bool:
    return left[0] > left[1] if isinstance(left, tuple) else left == frozenset()


def _either(one: _Possible, other: _Possible) -> _Possible:
    """Join what two paths to the same step leave possible."""
    joined: _Possible = {}
    for name, own in one.items():
        match own, other.get(name):
            case frozenset() as some, frozenset() as more:
                joined[name] = some | more
            case tuple() as span, tuple() as wider:
                joined[name] = min(span[0], wider[0]), max(span[1], wider[1])
    return joined
