"""All the questions that a search has tried, and the cheapest tree that can be made of them."""

from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from probewise.deciding.arrays import Flags, Floats, Indices, Rows
from probewise.policies.chart.population import Masses
from probewise.policies.chart.splits import stop_cost

_PRICE_OF_AN_END = 0.002  # of the total cost: an end that saves less is not worth reading


class Groups(NamedTuple):
    """The cases on each of n paths. The last three fields are as in `Bought`."""

    allowed: Flags  # (n, A, B) the bins that they can be in
    masses: Masses  # (n, C)
    depth: Indices  # (n,) questions so far
    ordered: Flags
    spent: Floats
    rounds: Indices


class Questions(NamedTuple):
    """The m questions that each divide one group in two."""

    group: Indices
    left: Indices
    right: Indices
    attribute: Indices
    run: Flags  # (m, T)
    price: Floats  # (m,) for a case


class Choice(NamedTuple):
    """A tree in the graph. Where its group stops, it has no `question`."""

    group: int
    ends: int = 1
    question: int | None = None
    sides: tuple["Choice", ...] = ()


_Table = TypeVar("_Table", bound=tuple[Any, ...])  # a named tuple of arrays, with a row for each


class Graph:
    """Groups of cases, each with any number of questions. Group 0 is everyone."""

    def __init__(self, everyone: Groups) -> None:
        self.groups = everyone
        nothing = np.zeros(0, np.intp)
        self.questions = Questions(
            nothing, nothing, nothing, nothing, everyone.ordered[:0], np.zeros(0)
        )
        self._numbers: dict[tuple[bytes, bytes, int, int], int] = {}

    def add_groups(self, groups: Groups) -> Indices:
        """Add those of the groups that are new, and return the numbers of all."""
        packed = np.packbits(groups.allowed.reshape(len(groups.depth), -1), axis=1)
        keys = zip(
            _as_bytes(packed),
            _as_bytes(groups.ordered),
            groups.depth.tolist(),
            groups.rounds.tolist(),
            strict=True,
        )
        numbers = np.array([self._numbers.setdefault(key, len(self._numbers) + 1) for key in keys])
        distinct, firsts = np.unique(numbers, return_index=True)
        new = firsts[distinct >= len(self.groups.depth)]
        self.groups = joined(self.groups, taken(groups, new))
        return numbers

    def add_questions(self, questions: Questions) -> None:
        self.questions = joined(self.questions, questions)

    def cheapest(self, endings: Masses, max_ends: int) -> Choice:
        """Find the tree of least total cost, by dynamic programming from the deepest groups up."""
        asked, masses = self.questions, self.groups.masses
        # Row k of each holds the least cost with at most k + 1 ends.
        of_groups = np.tile(stop_cost(endings, masses.T), (max_ends, 1))
        of_questions = np.full((max_ends, len(asked.group)), np.inf, np.float32)
        depths = self.groups.depth[asked.group]
        for depth in np.unique(depths)[::-1]:
            some = np.flatnonzero(depths == depth)
            left, right = of_groups[:, asked.left[some]], of_groups[:, asked.right[some]]
            costs = of_questions[:, some]
            for k in range(max_ends - 1):
                np.minimum(costs[k + 1 :], left[k] + right[: max_ends - 1 - k], out=costs[k + 1 :])
            costs += asked.price[some] * masses[asked.group[some]].sum(axis=1)
            of_questions[:, some] = costs
            np.minimum.at(of_groups.T, asked.group[some], costs.T)
        least = max(float(of_groups[-1, 0]) * _PRICE_OF_AN_END, 1e-6 * float(of_groups[0, 0]))

        def tree(group: int, most: int) -> Choice:
            k = int((of_groups[: most + 1, group] + least * np.arange(most + 1)).argmin())
            if not k:
                return Choice(group)
            own = np.flatnonzero(asked.group == group)
            question = int(own[of_questions[k, own].argmin()])
            left, right = int(asked.left[question]), int(asked.right[question])
            on_left = int((of_groups[:k, left] + of_groups[:k, right][::-1]).argmin())
            sides = tree(left, on_left), tree(right, k - 1 - on_left)
            return Choice(group, sides[0].ends + sides[1].ends, question, sides)

        return tree(0, max_ends - 1)


def _as_bytes(rows: NDArray[Any]) -> list[bytes]:
    whole, width = rows.tobytes(), rows[0].nbytes
    return [whole[at * width : (at + 1) * width] for at in range(len(rows))]


def taken(table: _Table, rows: Rows) -> _Table:
    return type(table)(*(part[rows] for part in table))


def joined(*tables: _Table) -> _Table:
    return type(tables[0])(*map(np.concatenate, zip(*tables, strict=True)))
