"""The geometry of a case's chart: probabilities and spend at each decision."""

from collections.abc import Sequence
from dataclasses import dataclass

from probewise.cases.chain import Event
from probewise.cases.events import Charged, DecisionMade, ResultRecorded

_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 650, 20, 190
_MOST_LINES = 4


@dataclass
class Point:
    x: float
    after: str  # the results since the decision before
    spent: float
    bar_top: float
    heights: dict[str, float]


@dataclass
class Chart:
    labels: list[str]
    points: list[Point]
    most_spent: float


def chart_of(history: Sequence[Event]) -> Chart | None:
    steps: list[tuple[str, float, dict[str, float]]] = []
    results: list[str] = []
    spent = 0.0
    for change in (event.data for event in history):
        if isinstance(change, ResultRecorded):
            results.append(change.attribute)
        elif isinstance(change, Charged):
            spent += float(change.amount)
        elif isinstance(change, DecisionMade) and (results or not steps):
            after = f"{len(results)} results" if len(results) > 1 else next(iter(results), "start")
            steps.append((after, spent, change.probabilities))
            results = []
    if not steps:
        return None
    last, most = steps[-1][2], steps[-1][1]
    labels = sorted(last, key=lambda label: -last[label])[: 1 if len(last) == 2 else _MOST_LINES]
    width, height = _RIGHT - _LEFT, _BOTTOM - _TOP
    points = [
        Point(
            x=round(_LEFT + width * (index + 0.5) / len(steps), 1),
            after=after,
            spent=spent,
            bar_top=round(_BOTTOM - height * spent / (most or 1), 1),
            heights={label: round(_BOTTOM - height * chances[label], 1) for label in labels},
        )
        for index, (after, spent, chances) in enumerate(steps)
    ]
    return Chart(labels, points, most)
