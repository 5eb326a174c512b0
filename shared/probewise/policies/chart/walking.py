"""Takes cases through a chart, as far as their values go."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from probewise.deciding.arrays import Indices
from probewise.deciding.batch import Batch
from probewise.deciding.protocol import PathStep
from probewise.policies.chart.flow import FlowChart, Place, comparisons_for, comparisons_text
from probewise.terms.problem import Problem


class _Step(NamedTuple):
    """A step, with its answers by position."""

    asked: int  # among the chart's attributes
    spans: list[tuple[float, float, int]]  # the least and greatest value or code, and the answer
    failed: int | None
    unclear: int | None
    targets: list[int]  # the place to which each answer leads


class Walker:
    """A chart, made ready for cases. Its *places* are its steps, and then its ends."""

    def __init__(self, chart: FlowChart, problem: Problem) -> None:
        self._chart, self._names = chart, list(chart.step)
        asked = list(dict.fromkeys(step.ask for step in chart.step.values()))
        self._columns = [problem.columns[name] for name in asked]
        in_order: list[str | Place] = [*chart.step, *chart.ends]
        places = {place: at for at, place in enumerate(in_order)}
        self._first = places[chart.first.next or Place(None, 0)]
        self._steps = []
        for name, step in chart.step.items():
            attribute, answers = problem.attributes[step.ask], list(enumerate(step.answers))
            spans = [(*answer.span, at) for at, answer in answers if answer.comparisons]
            for at, answer in answers:
                codes = map(attribute.category_code, answer.one_of)
                spans += [(code, code, at) for code in codes if code is not None]
            self._steps.append(
                _Step(
                    asked.index(step.ask),
                    spans,
                    failed=next((at for at, answer in answers if answer.failed), None),
                    unclear=next((at for at, answer in answers if answer.unclear), None),
                    targets=[places[answer.next or Place(name, at)] for at, answer in answers],
                )
            )

    def trails(self, cases: Batch) -> list[list[int]]:
        """List the places that each case comes to. It stays at a step that it cannot answer."""
        parts = (
            each[:, self._columns].tolist() for each in (cases.values, cases.sides, cases.arrival)
        )
        return [[place for place, _ in self._walk(*case)] for case in zip(*parts, strict=True)]

    def places(self, cases: Batch) -> Indices:
        """Find the (n,) places at which the cases stay."""
        return np.array([trail[-1] for trail in self.trails(cases)], np.intp)

    def place_of(self, values: Mapping[int, float]) -> int:
        """Find the place at which a case stays that has just these exact values, by column."""
        known = [values.get(column, math.nan) for column in self._columns]
        arrival = [int(column in values) for column in self._columns]
        return self._walk(known, [0] * len(known), arrival)[-1][0]

    def path(self, cases: Batch, row: int) -> list[PathStep]:
        """List the answers that one case has given."""
        values, sides, arrival = (
            each[row, self._columns].tolist() for each in (cases.values, cases.sides, cases.arrival)
        )
        path, spans = [], dict[int, tuple[float, float]]()
        for place, position in self._walk(values, sides, arrival):
            if position is not None:
                name, asked = self._names[place], self._steps[place].asked
                step = self._chart.step[name]
                answer = step.answers[position]
                least, most = spans.get(asked, answer.span)
                span = max(least, answer.span[0]), min(most, answer.span[1])
                numbers = f"{comparisons_text(comparisons_for(*span))} {step.unit or ''}".strip()
                text = f"{step.ask} is {' or '.join(answer.one_of) or numbers}"
                if math.isnan(values[asked]):
                    text = f"{step.ask} could not be obtained"
                elif _answer_to(self._steps[place], values[asked], sides[asked]) is None:
                    text = f"{step.ask} is a bound that fits several answers"
                else:
                    spans[asked] = span
                path.append(PathStep(step=name, answer=position, attribute=step.ask, text=text))
        return path

    def _walk(
        self, values: list[float], sides: list[int], arrival: list[int]
    ) -> list[tuple[int, int | None]]:
        """List one case's places, each with the answer that it gave there."""
        place, trail = self._first, list[tuple[int, int | None]]()
        while place < len(self._steps) and arrival[(step := self._steps[place]).asked]:
            value = values[step.asked]
            if math.isnan(value):
                answer = step.failed
            elif (answer := _answer_to(step, value, sides[step.asked])) is None:
                answer = step.unclear
            if answer is None:
                break
            trail.append((place, answer))
            place = step.targets[answer]
        return [*trail, (place, None)]


def _answer_to(step: _Step, value: float, side: int) -> int | None:
    """Find the answer that takes a value. For a bound, it must take all that this allows."""
    low, high = -math.inf if side < 0 else value, math.inf if side > 0 else value
    for least, most, answer in step.spans:
        if least <= low and high <= most:
            return answer
    return None
