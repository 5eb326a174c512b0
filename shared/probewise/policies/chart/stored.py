"""A chart among the arrays of a model."""

import json
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from probewise.deciding.arrays import Arrays, Floats
from probewise.policies.chart.checks import check_links
from probewise.policies.chart.flow import FlowChart, Origin, Way
from probewise.terms.problem import Problem
from probewise.wording import validated

CHART = "chart"  # JSON
PROBABILITIES = "chart_probabilities"  # (places, C)
TREES = "chart_trees"  # JSON; under a maximum miss rate, the trees that tuning chooses from
MAX_ENDS = "chart_max_ends"  # a user's own chart has none
COUNTS = "chart_counts"  # JSON; an `EndCounts`, which a chart that was grown on every case lacks


Basis = Literal["held out", "cross-validated", "shaped it", "unknown", "imitation"]
"""What the counted cases are to a chart. docs/reference/charts.md explains each."""


class Totals(TypedDict):
    spend: float  # for a case
    referred: int
    missed: dict[str, list[int]]  # by true label: so many, of so many


class EndCounts(TypedDict):
    """How many of some cases have come to each end of a chart, and how many were wrong there."""

    basis: Basis
    cases: int  # also those that reached no end
    reached: list[int]
    wrong: list[int]
    totals: NotRequired[Totals]  # an imitation has none


def packed(document: object) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(document, separators=(",", ":")).encode(), np.uint8)


def unpacked(array: NDArray[Any]) -> Any:
    return json.loads(array.tobytes())


def chart_arrays(chart: FlowChart, masses: Floats) -> Arrays:
    """Store a chart, with the (places, C) amounts of each label at its steps and its ends."""
    return {CHART: packed(chart.document()), PROBABILITIES: masses / masses.sum(axis=1)[:, None]}


def with_origin(arrays: Arrays, origin: Origin) -> Arrays:
    """Return the arrays with a record of the table that their chart was grown on."""
    return {**arrays, CHART: packed(unpacked(arrays[CHART]) | {"grown_on": origin.model_dump()})}


def chart_in(arrays: Arrays, problem: Problem) -> FlowChart:
    """Read a model's chart, as it runs under `problem`: a label to be confirmed is measured."""
    chart = validated(FlowChart, unpacked(arrays[CHART]), [CHART])
    check_links(chart)
    confirmed = {problem.label(label) for label in problem.confirm}
    if not any(end.label in confirmed for end in chart.ends.values()):
        return chart
    document = chart.model_dump()
    answers = [answer for step in document["step"].values() for answer in step["answers"]]
    for way in answers or [document["start"]]:
        if way["label"] in confirmed:
            way |= Way(measure=True).model_dump()
    return FlowChart(**document)
