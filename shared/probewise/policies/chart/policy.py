"""The policy that follows a flow chart. docs/reference/charts.md describes it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import compress
from pathlib import Path
from typing import TypeGuard

import numpy as np
from pydantic import TypeAdapter

from probewise.deciding.arrays import Arrays, Floats
from probewise.deciding.batch import Batch
from probewise.deciding.miss_rate.surcharges import with_surcharges
from probewise.deciding.protocol import Decider, Policy, PolicyDecisions
from probewise.deciding.tariff import Offer, Tariff
from probewise.deciding.training_set import Training
from probewise.errors import InputError
from probewise.policies.chart import stored
from probewise.policies.chart.file import read_chart
from probewise.policies.chart.flow import MOST_STEPS, FlowChart, Step
from probewise.policies.chart.tree import Tree, ways_to_end, written_out
from probewise.policies.chart.walking import Walker
from probewise.terms.problem import Problem

_TREES = TypeAdapter(list[Tree])


@dataclass
class Chart(Policy):
    """A policy that follows a flow chart of questions, each about one attribute.

    Args:
        max_ends: The most ends that a grown chart may have.
        file: The path of a chart file. That chart is then used as it is, and none is grown.
    """

    name = "chart"
    learns_from_blanks = True
    learns_from_costs = True
    is_written_out = True

    max_ends: int = 16
    file: "str | os.PathLike[str] | FlowChart | None" = None

    def fit(self, training: Training) -> Arrays:
        if self.file is not None:
            return _given(self.file, training)
        from probewise.policies.chart.growing import grow

        if not (isinstance(self.max_ends, int | np.integer) and 1 <= self.max_ends <= MOST_STEPS):
            raise InputError(f"must be a whole number from 1 to {MOST_STEPS}", field="max_ends")
        if training.problem.has_spec_limits:
            raise InputError(
                "a grown chart would fail units that are within their spec limits; use limits",
                field="policy",
            )
        training.refuse_if_too_wide(self.name)
        trees = grow(training, int(self.max_ends))
        arrays = {**_cheapest(trees[:1], training.tariff), stored.MAX_ENDS: np.array(self.max_ends)}
        if len(trees) > 1:
            arrays[stored.TREES] = stored.packed(_TREES.dump_python(trees))
        return arrays

    @staticmethod
    def tuned(arrays: Arrays, problem: Problem, surcharges: Floats) -> Arrays:
        if stored.TREES not in arrays:
            return {}
        trees = _TREES.validate_python(stored.unpacked(arrays[stored.TREES]))
        return _cheapest(trees, Tariff(with_surcharges(problem, surcharges)))

    @staticmethod
    def bind(arrays: Arrays, tariff: Tariff) -> Decider:
        return ChartDecider(arrays, tariff)


def chart_policy_of(arrays: Arrays) -> Chart:
    """Return the policy that a chart's model was made with. A user's own chart is its `file`."""
    if stored.MAX_ENDS in arrays:
        return Chart(int(arrays[stored.MAX_ENDS]))
    return Chart(file=FlowChart.model_validate(stored.unpacked(arrays[stored.CHART])))


def is_grown_chart(policy: object) -> TypeGuard[Chart]:
    return isinstance(policy, Chart) and policy.file is None


def is_own_chart(policy: object) -> TypeGuard[Chart]:
    return isinstance(policy, Chart) and policy.file is not None


def _cheapest(trees: list[Tree], tariff: Tariff) -> Arrays:
    _, tree = min((tree.pruned(tariff.endings) for tree in trees), key=lambda pair: pair[0])
    chart, masses = written_out(tree, tariff, tariff.endings, ways_to_end(tariff))
    return stored.chart_arrays(chart, masses + 1e-9 * np.array(tree.masses))


def _given(file: "str | os.PathLike[str] | FlowChart", training: Training) -> Arrays:
    """Learn only the labels' probabilities at each place of a user's chart."""
    from probewise.policies.auto.mixture.completion import completed

    chart = file if isinstance(file, FlowChart) else read_chart(Path(file), training.tariff)
    # Each step's tests are named now, so that a later price cannot put another in their place.
    runs = {name: {"run": tests_of(step, training.tariff)} for name, step in chart.step.items()}
    steps = {name: step.model_copy(update=runs[name]) for name, step in chart.step.items()}
    chart = FlowChart(grown_on=chart.grown_on, start=chart.start, step=steps)
    values = completed(training).values
    cases = Batch.of_values(training.problem, values, np.zeros(values.shape, np.int8))
    cases.arrival[:] = 1
    masses = np.tile(training.prior, (len(chart.step) + len(chart.ends), 1))  # one made-up row
    trails = Walker(chart, training.problem).trails(cases)
    for trail, label, weight in zip(trails, training.labels, training.weights, strict=True):
        masses[trail, label] += weight
    return stored.chart_arrays(chart, masses)


class ChartDecider:
    """It looks up what to do at the place to which a case's values lead."""

    def __init__(self, arrays: Arrays, tariff: Tariff) -> None:
        problem = tariff.problem
        chart = stored.chart_in(arrays, problem)
        self._walker, self._probabilities = Walker(chart, problem), arrays[stored.PROBABILITIES]
        self._labels = tariff.cheapest_label(self._probabilities)
        self._refers = np.ones(len(self._labels), bool)  # unless it orders, or waits
        self._needs = np.zeros((len(self._labels), len(problem.attributes)), bool)
        self._runs = np.zeros((len(self._labels), len(tariff.tests)), bool)
        for place, step in enumerate(chart.step.values()):
            self._needs[place, problem.columns[step.ask]] = True
            self._runs[place] = np.isin(tariff.tests, tests_of(step, tariff))
        for place, end in enumerate(chart.ends.values(), start=len(chart.step)):
            if end.label is not None:
                self._labels[place], self._refers[place] = problem.labels.index(end.label), False
            elif end.measure:
                self._needs[place, problem.columns[str(problem.defining_attribute)]] = True
        self._yields_need = self._needs @ tariff.yielding.T > 0

    def place_of(self, values: Mapping[int, float]) -> int:
        return self._walker.place_of(values)

    def decide(self, cases: Batch, offer: Offer) -> PolicyDecisions:
        places = self._walker.places(cases)
        needs, order = self._needs[places], self._runs[places] & offer.open
        # Tests that only come along are not run without the one that answers the question.
        can_answer = (order & self._yields_need[places]).any(axis=1)
        order &= (can_answer & ~(needs & cases.closed).any(axis=1))[:, None]
        return PolicyDecisions(
            order,
            self._labels[places],
            self._probabilities[places],
            refer=self._refers[places],
            why_refer="The chart sends such a case to a person.",
            needs=needs,
            path=partial(self._walker.path, cases),
        )


def tests_of(step: Step, tariff: Tariff) -> tuple[str, ...]:
    """List the tests that a step runs if its value is not there. A value in hand has none."""
    if step.run:
        return step.run
    tests = tariff.problem.tests
    others = compress(tests, ~tariff.is_defining)
    sources = [name for name in others if step.ask in tests[name].attributes]
    return tuple(sorted(sources, key=lambda name: (tests[name].price, name))[:1])
