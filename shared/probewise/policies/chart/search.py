"""Searches for a cheap tree of questions.

A greedy tree is short-sighted, and trying all trees takes too long. So many greedy trees are grown,
each with tastes of its own, and the cheapest tree is put together from all their questions. Each
later pass grows new subtrees at every point of that tree.
"""

from collections.abc import Iterator
from copy import copy, deepcopy
from typing import NamedTuple

import numpy as np

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.tariff import Tariff
from probewise.policies.chart.graph import Choice, Graph, Groups, Questions, joined, taken
from probewise.policies.chart.population import Masses, Population
from probewise.policies.chart.purchases import Bought, Shop, at_the_start
from probewise.policies.chart.splits import Splitter, stop_cost
from probewise.policies.chart.tree import Question, Tree

_SPARE_ENDS = 1.3  # a greedy tree gets this many times the ends that it may keep
_LEAST_ENDS_TO_GO_ON = 1.4
_PATIENCE, _HOPE = (0.5, 1), (0.3, 1)  # the ranges of the tastes; see `Splitter.on_the_way`
_THRIFT = (0.3, 1.5)  # the range of the weight of a test's price
_CARELESS = 0.1  # the share of the trees that heed no price, since a panel may pay only later
_EXTRAS = (0, 0, 1, 2, 3, 5, 8)  # see `Shop.buy`
_TAKES_THE_BEST = 0.35  # the chance that a new subtree starts with the best question left
_STILL_TO_PAY = 0.5  # of the cost of stopping, for a case that goes on
_CELLS_AT_ONCE = 4_000_000


class Effort(NamedTuple):
    passes: int
    ends: int  # of all the greedy trees of one pass


class _Shoots(NamedTuple):
    """The n growing points of the greedy trees."""

    group: Indices
    ends: Floats  # that it may still grow
    rank: Indices  # of the attribute to ask about, with 0 for the best
    patience: Masses
    hope: Masses
    thrift: Masses
    extras: Indices


class Search:
    """A search under one tariff. What it has tried serves every later call too."""

    def __init__(self, population: Population, tariff: Tariff, seed: int) -> None:
        self._population, self._tariff = population, tariff
        self._rng = np.random.default_rng(seed)
        self._columns = np.array([scale.column for scale in population.scales], np.intp)
        chosen = np.arange(len(tariff.in_hand)) == self._columns[:, None]
        self._yields: Flags = (chosen @ tariff.yielding.T > 0).T
        first = population.everyone[None], population.label_shares[None], np.zeros(1, np.intp)
        self._graph = Graph(Groups(*first, *at_the_start(tariff)))

    def copy(self) -> "Search":
        """Return a search that goes on from here, and leaves this one as it is."""
        twin = copy(self)
        vars(twin).update(_graph=deepcopy(self._graph), _rng=deepcopy(self._rng))
        return twin

    def cheapest(
        self, endings: Floats, max_ends: int, effort: Effort, *, anew: bool = False
    ) -> Tree:
        """Grow a tree for the (E, C) `endings`, which give each ending's cost by true label.

        The first pass goes on from the best tree so far, or starts `anew` at the first question.
        """
        costs = endings.astype(np.float32)
        best = Choice(0) if anew else self._graph.cheapest(costs, max_ends)
        width = self._population.everyone.size * len(costs.T) + len(self._population.weights)
        size = max(_CELLS_AT_ONCE // (width + len(self._tariff.tests)), 1)
        for _ in range(effort.passes if self._columns.size and max_ends > 1 else 0):
            shoots = self._shoots(best, max_ends, effort.ends)
            while shoots.group.size:
                starts = range(0, len(shoots.group), size)
                parts = (taken(shoots, slice(at, at + size)) for at in starts)
                shoots = joined(*(self._grow(part, costs) for part in parts))
            best = self._graph.cheapest(costs, max_ends)
        return self._tree(best)

    def _shoots(self, best: Choice, max_ends: int, ends_in_all: int) -> _Shoots:
        """Start equally many trees at each point of the best one so far."""
        points, rng = list(_points(best)), self._rng
        ends = np.array([point.ends * max_ends / best.ends + 1 for point in points])
        copies = max(round(ends_in_all / ends.sum()), 1)
        count = copies * len(points)
        ranks = rng.geometric(_TAKES_THE_BEST, count) - 1
        patience, hope, thrift = (
            rng.uniform(low, high, count).astype(np.float32)
            for low, high in (_PATIENCE, _HOPE, _THRIFT)
        )
        thrift[rng.random(count) < _CARELESS] = 1e-6
        return _Shoots(
            np.repeat([point.group for point in points], copies),
            ends.repeat(copies) * _SPARE_ENDS + 1,
            np.arange(count) // 2 if best.question is None else ranks,
            patience,
            hope,
            thrift,
            rng.choice(_EXTRAS, count),
        )

    def _grow(self, shoots: _Shoots, endings: Masses) -> _Shoots:
        """Add two questions at each shoot: the best last one, and one to go on from."""
        groups = taken(self._graph.groups, shoots.group)
        splitter = Splitter(self._population, endings, groups.allowed, groups.masses)
        bought = Bought(groups.ordered, groups.spent, groups.rounds)
        shop = Shop(self._tariff, self._columns, self._yields, bought)
        losses = self._cost_of_failures(groups, endings)
        prices = (shop.prices + losses).T * (groups.masses.sum(axis=1) + 1e-12)
        last, on_the_way = (
            splitter.as_last_question(),
            splitter.on_the_way(shoots.patience, shoots.hope),
        )
        picks = []
        for splits, thrift, ranks, extras in (
            (last, 1, 0, np.zeros_like(shoots.extras)),
            (on_the_way, shoots.thrift, shoots.rank, shoots.extras),
        ):
            costs = splits.cost + prices * thrift
            usable = (costs < np.inf).sum(axis=0)
            some, wanted = np.flatnonzero(usable), costs.argsort(axis=0, kind="stable").T
            asked = wanted[some, (ranks % np.maximum(usable, 1))[some]]
            wanted = np.column_stack([asked, wanted[some]])
            picks.append((some, wanted, extras[some], *splitter.sides(splits, some, asked)))
        at, wanted, extras, goes_left, *masses = map(np.concatenate, zip(*picks, strict=True))
        if not at.size:
            return taken(shoots, at)
        purchase, sides = shop.buy(at, wanted, extras), np.concatenate(masses)
        allowed, asked = np.tile(groups.allowed[at], (2, 1, 1)), wanted[:, 0]
        allowed[np.arange(len(allowed)), np.tile(asked, 2)] &= np.vstack([goes_left, ~goes_left])
        depth, after = np.tile(groups.depth[at] + 1, 2), joined(purchase.after, purchase.after)
        numbers = self._graph.add_groups(Groups(allowed, sides, depth, *after)).reshape(2, -1)
        price = purchase.price + losses[at, asked]
        self._graph.add_questions(
            Questions(shoots.group[at], numbers[0], numbers[1], asked, purchase.run, price)
        )

        # The two sides share the ends that are left, by what they have at stake.
        onward = slice(len(picks[0][0]), None)
        stakes = stop_cost(endings, sides.T).reshape(2, -1)[:, onward]
        ends = 1 + (shoots.ends[at[onward]] - 2) * stakes / (stakes.sum(axis=0) + 1e-12)
        grown = taken(shoots, np.tile(at[onward], 2))._replace(
            group=numbers[:, onward].ravel(), ends=ends.ravel(), rank=np.zeros(ends.size, np.intp)
        )
        return taken(grown, np.flatnonzero(grown.ends >= _LEAST_ENDS_TO_GO_ON))

    def _cost_of_failures(self, groups: Groups, endings: Masses) -> Floats:
        """Estimate the (n, A) cost, for a case, of the rare failures that end in a referral.

        Without a stated cost, a referral costs what stopping here would.
        """
        population, referral = self._population, self._tariff.referral_cost
        stop = stop_cost(endings, groups.masses.T) / (groups.masses.sum(axis=1) + 1e-12)
        extra = np.maximum((referral if referral < np.inf else stop) - _STILL_TO_PAY * stop, 0)
        is_new = (groups.allowed == population.everyone).all(axis=2)
        losses: Floats = is_new * extra[:, None] * [scale.lost for scale in population.scales]
        return losses

    def _tree(self, choice: Choice) -> Tree:
        groups, questions = self._graph.groups, self._graph.questions
        masses = groups.masses[choice.group].tolist()
        if (at := choice.question) is None:
            return Tree(masses)
        attribute = questions.attribute[at]
        scale, left = self._population.scales[attribute], choice.sides[0].group
        bins = np.flatnonzero(groups.allowed[left, attribute, :-1]).tolist()
        failures = [groups.allowed[side.group, attribute, -1] for side in choice.sides]
        question = Question(
            column=scale.column,
            threshold=None if scale.thresholds is None else scale.thresholds[bins[-1]],
            categories=bins if scale.thresholds is None else [],
            failures=failures.index(True) if any(failures) else None,
            run=np.flatnonzero(questions.run[at]).tolist(),
            price=float(questions.price[at]),
        )
        return Tree(masses, question, [self._tree(side) for side in choice.sides])


def _points(tree: Choice) -> Iterator[Choice]:
    yield tree
    for side in tree.sides:
        yield from _points(side)
