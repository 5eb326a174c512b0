"""A grown tree, which still knows its cases, and the flow chart that is written from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from probewise.deciding.arrays import Floats
from probewise.deciding.tariff import Tariff
from probewise.policies.chart.flow import Answer, FlowChart, Step, Way


@dataclass(frozen=True)
class Question:
    """What goes to the first side: the values below `threshold`, or the `categories`."""

    column: int
    threshold: float | None
    categories: list[int]
    failures: int | None  # the side that they go to, if they are common
    run: list[int]  # tests
    price: float


@dataclass(frozen=True)
class Tree:
    masses: list[float]  # the share of all cases that come here, by label
    question: Question | None = None
    sides: list["Tree"] = field(default_factory=list)

    def pruned(self, endings: Floats) -> tuple[float, "Tree"]:
        """Cut off what does not pay with these (E, C) endings. Returns the cost, and the tree."""
        stop = float((endings @ self.masses).min())
        if self.question:
            costs, sides = zip(*(side.pruned(endings) for side in self.sides), strict=True)
            cost = sum(costs) + self.question.price * sum(self.masses)
            if cost < stop * (1 - 1e-5):
                return cost, Tree(self.masses, self.question, list(sides))
        return stop, Tree(self.masses)

    @property
    def columns(self) -> set[int]:
        own = {self.question.column} if self.question else set()
        return own.union(*(side.columns for side in self.sides))


def ways_to_end(tariff: Tariff) -> list[Way]:
    """List what the rows of `Tariff.endings` stand for."""
    problem = tariff.problem
    ways = [Way(refer=True)] if problem.referral_cost is not None else []
    labels = problem.labels
    if tariff.cost_of_measuring < np.inf:
        ways.append(Way(measure=True))
        labels = tuple(np.array(labels, object)[~tariff.needs_confirming])
    return [*(Way(label=label) for label in labels), *ways]


def written_out(
    tree: Tree, tariff: Tariff, endings: Floats, ways: Sequence[Way]
) -> tuple[FlowChart, Floats]:
    """Write a tree as a chart, with equal subtrees once. `ways` are what `endings` stand for.

    Also returns the (places, C) masses: first those of the steps, and then those of the ends.
    """
    writer = _Writer(tariff, endings, ways)
    start = writer.way_to(tree, {})
    if start.next is None:
        return FlowChart(start=start), np.array([tree.masses])
    return writer.numbered(start.next)


class _Writer:
    """It writes from the ends up, so that equal subtrees come out as equal steps."""

    def __init__(self, tariff: Tariff, endings: Floats, ways: Sequence[Way]) -> None:
        self._tariff, self._endings, self._ways = tariff, endings, ways
        self._attributes = list(tariff.problem.attributes.items())
        self._names: dict[Step, str] = {}
        self._masses: dict[str, Floats] = {}  # (2, C) of each step's answers

    def way_to(self, tree: Tree, left_over: dict[int, list[int]]) -> Way:
        """Write a subtree. `left_over` has the categories that earlier answers have left open."""
        if not (question := tree.question):
            return self._ways[int((self._endings @ tree.masses).argmin())]
        name, attribute = self._attributes[question.column]
        codes = left_over.get(question.column, range(len(attribute.categories)))
        halves = question.categories, [code for code in codes if code not in question.categories]
        answers = []
        for at, (side, half) in enumerate(zip(tree.sides, halves, strict=True)):
            results: dict[str, Any] = {"one_of": [attribute.categories[code] for code in half]}
            if question.threshold is not None:
                results = {("below", "at_least")[at]: question.threshold}
            way = self.way_to(side, left_over | {question.column: half})
            answers.append(Answer(**way.model_dump(), **results, failed=question.failures == at))
        used, yielding = tree.columns, self._tariff.yielding
        run = [self._tariff.tests[t] for t in question.run if used & set(yielding.row(t).tolist())]
        step = Step(ask=name, unit=attribute.unit, run=tuple(run), answers=tuple(answers))
        known_as = self._names.setdefault(step, str(len(self._names)))
        masses = np.array([side.masses for side in tree.sides])
        self._masses[known_as] = self._masses.get(known_as, 0) + masses
        return Way(next=known_as)

    def numbered(self, first: str) -> tuple[FlowChart, Floats]:
        """Number the steps from 1, in the order in which a reader meets them."""
        steps, numbers = {name: step for step, name in self._names.items()}, dict[str, str]()
        waiting = [first]
        while waiting:
            if (name := waiting.pop()) not in numbers:
                numbers[name] = str(len(numbers) + 1)
                waiting += [each.next for each in steps[name].answers[::-1] if each.next]
        renamed = {}
        for name, number in numbers.items():
            answers = tuple(
                each.model_copy(update={"next": each.next and numbers[each.next]})
                for each in steps[name].answers
            )
            renamed[number] = steps[name].model_copy(update={"answers": answers})
        of_steps = [self._masses[name].sum(axis=0) for name in numbers]
        of_ends = [
            self._masses[name][at]
            for name in numbers
            for at, answer in enumerate(steps[name].answers)
            if answer.next is None
        ]
        return FlowChart(step=renamed), np.array([*of_steps, *of_ends])
