"""A chart among the arrays of a model."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probewise.deciding.arrays import Arrays
from probewise.policies.chart.checks import check_links
from probewise.policies.chart.flow import FlowChart, Way
from probewise.terms.problem import Problem
from probewise.wording import validated

CHART = "chart"  # JSON
PROBABILITIES = "chart_probabilities"  # (places, C)
TREES = "chart_trees"  # JSON; under a maximum miss rate, the trees that tuning chooses from
MAX_ENDS = "chart_max_ends"  # a user's own chart has none
COUNTS = "chart_counts"  # JSON; an `EndCounts`, if the table had cases that did not shape the chart


def packed(document: object) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(document, separators=(",", ":")).encode(), np.uint8)


def unpacked(array: NDArray[Any]) -> Any:
    return json.loads(array.tobytes())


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
