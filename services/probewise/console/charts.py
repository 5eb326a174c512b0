"""The geometry of the charts: a case's probabilities and spend, and the overview's trends."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from probewise.cases.events import Charged, DecisionMade, ResultRecorded
from probewise.cases.history.chain import Event

_SIDE = 100  # charts are drawn in percent, so that they stretch while their text does not
_MOST_LINES = 4
_MOST_NAMED_STEPS = 8
_BAR_SHARE = 0.7
_WIDEST_BAR = 6


class Bar(NamedTuple):
    name: str
    amount: Decimal | int
    x: float
    y: float
    width: float
    height: float

    @property
    def middle(self) -> float:
        return round(self.x + self.width / 2, 2)


class Bars(NamedTuple):
    bars: list[Bar]
    highest: Decimal | int
    zero: float  # the height of the axis, since amounts can be negative


class Point(NamedTuple):
    x: float
    y: float


class Line(NamedTuple):
    label: str
    points: list[Point]

    @property
    def segments(self) -> Iterator[tuple[Point, Point]]:
        return zip(self.points, self.points[1:], strict=False)


class CaseChart(NamedTuple):
    spend: Bars
    lines: list[Line]

    @property
    def has_room_for_names(self) -> bool:
        return len(self.spend.bars) <= _MOST_NAMED_STEPS


class _Step(NamedTuple):
    after: str  # the results since the decision before
    spent: Decimal
    probabilities: Mapping[str, float]


def bars_of(amounts: Sequence[tuple[str, Decimal | int]]) -> Bars:
    highest = max([0, *(amount for _, amount in amounts)])
    lowest = min([0, *(amount for _, amount in amounts)])
    scale, slot = _SIDE / float(highest - lowest or 1), _SIDE / (len(amounts) or 1)
    zero = float(highest) * scale if highest or lowest else _SIDE
    width = min(slot * _BAR_SHARE, _WIDEST_BAR)
    bars = [
        Bar(
            name,
            amount,
            x=round(slot * (index + 0.5) - width / 2, 2),
            y=round(zero - max(float(amount), 0) * scale, 2),
            width=round(width, 2),
            height=round(abs(float(amount)) * scale, 2),
        )
        for index, (name, amount) in enumerate(amounts)
    ]
    return Bars(bars, highest, round(zero, 2))


def chart_of(history: Sequence[Event]) -> CaseChart | None:
    steps = _steps(history)
    if not steps:
        return None
    spend, last = bars_of([(step.after, step.spent) for step in steps]), steps[-1].probabilities
    labels = sorted(last, key=lambda label: -last[label])[: 1 if len(last) == 2 else _MOST_LINES]

    def line(label: str) -> Line:
        heights = (round(_SIDE * (1 - step.probabilities[label]), 2) for step in steps)
        points = [Point(bar.middle, y) for bar, y in zip(spend.bars, heights, strict=True)]
        return Line(label, points)

    return CaseChart(spend, list(map(line, labels)))


def _steps(history: Sequence[Event]) -> list[_Step]:
    steps: list[_Step] = []
    results: list[str] = []
    spent = Decimal(0)
    for change in (event.data for event in history):
        if isinstance(change, ResultRecorded):
            results.append(change.attribute)
        elif isinstance(change, Charged):
            spent += change.amount
        elif isinstance(change, DecisionMade) and (results or not steps):
            after = f"{len(results)} results" if len(results) > 1 else next(iter(results), "start")
            steps.append(_Step(after, spent, change.probabilities))
            results = []
    return steps
