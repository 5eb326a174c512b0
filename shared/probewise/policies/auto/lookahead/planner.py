"""Orders what most lowers the expected total cost, looking ahead (Equations 6 to 8)."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from probewise.deciding.arrays import Arrays, Flags, Floats, Rows
from probewise.deciding.batch import Batch
from probewise.deciding.protocol import PolicyDecisions
from probewise.deciding.tariff import Offer, Tariff
from probewise.policies.auto import constants
from probewise.policies.auto.lookahead.prospects import (
    Prospects,
    may_cover_every_way,
    partly_known_panels,
    plan_tree,
)
from probewise.policies.auto.lookahead.tree import NEVER
from probewise.policies.auto.mixture.belief import Mixture
from probewise.policies.auto.possible_results import PossibleResults, joint_chances, least_cost
from probewise.policies.auto.rounds import Forecast, filled_round
from probewise.terms.money import PLACES

_CELLS_AT_ONCE = 60_000  # cases times outcomes; small enough to stay in the processor's cache


class Lookahead:
    def __init__(self, mixture: Mixture, arrays: Arrays, tariff: Tariff, known: Flags) -> None:
        self.prospects = Prospects(mixture, tariff, known)
        self.tree, self.is_complete = plan_tree(mixture, arrays, tariff, self.prospects)
        singles = self.prospects.outcomes.table
        self.singles, self.table = singles.shape[1], singles
        if self.tree:  # the two tables are large, so they become parts of one
            self.table = np.ascontiguousarray(np.hstack([singles, self.tree.table]))
            self.tree.table = self.table[:, self.singles :]
        self.outcomes = self.prospects.outcomes


class RoundStart(NamedTuple):
    """One case, whose round may take more tests."""

    row: int  # in the batch
    weights: Floats  # (K,)
    first: Flags  # (T,) the best move
    savings: Floats  # (T,) of each test alone


class LookaheadPlanner:
    def __init__(self, arrays: Arrays, tariff: Tariff, mixture: Mixture | None = None) -> None:
        mixture = mixture or Mixture(arrays)
        self._arrays, self._mixture, self._tariff = arrays, mixture, tariff
        self._endings = np.vstack([tariff.endings, np.ones(len(tariff.loss))])  # the last: chance
        self._lookahead = lru_cache(16)(
            lambda known: Lookahead(mixture, arrays, tariff, np.frombuffer(known, bool))
        )
        self._each_test = np.eye(len(tariff.tests))  # is one part of its own
        self._nothing = bytes(tariff.yields.shape[1])

    def under(self, tariff: Tariff) -> Self:
        return type(self)(self._arrays, tariff, self._mixture)

    @property
    def covers_every_way(self) -> bool:
        return (
            len(self._tariff.tests) <= constants.FEW_TESTS
            and may_cover_every_way(self._mixture, self._arrays, self._tariff)
            and self._lookahead(self._nothing).is_complete
        )

    def decide(self, cases: Batch, offer: Offer) -> PolicyDecisions:
        tariff, weights = self._tariff, self._mixture.weights(cases)
        probabilities = self._mixture.by_label(weights)
        stop_cost = tariff.stop_cost(probabilities)
        order, savings = np.zeros_like(offer.open), np.zeros(offer.cost.shape)
        for lookahead, rows in self._groups(cases) if offer.open.any() else ():
            order[rows], savings[rows] = self._plan(
                lookahead, cases, weights[rows], stop_cost[rows], offer, rows
            )
        order = tariff.with_free_tests(order, offer)
        return PolicyDecisions(
            order, tariff.cheapest_label(probabilities), probabilities, stop_cost, savings
        )

    def _groups(self, cases: Batch) -> Iterator[tuple[Lookahead, Rows]]:
        """The cases, in runs that share a lookahead."""
        if not self._tariff.has_panels:
            lookahead = self._lookahead(self._nothing)
            size = _CELLS_AT_ONCE // lookahead.table.shape[1] + 1
            yield from ((lookahead, slice(at, at + size)) for at in range(0, len(cases), size))
            return
        patterns, which = np.unique(
            partly_known_panels(self._tariff, cases.closed), axis=0, return_inverse=True
        )
        for number, known in enumerate(patterns):
            lookahead, rows = self._lookahead(known.tobytes()), np.flatnonzero(which == number)
            size = _CELLS_AT_ONCE // lookahead.table.shape[1] + 1
            yield from ((lookahead, rows[at : at + size]) for at in range(0, len(rows), size))

    def _stopping(self, weights: Floats, table: Floats) -> tuple[Floats, Floats]:
        """(n, outcomes) the chance of each outcome, and that times the cost of stopping there."""
        joint = joint_chances(weights, table, self._mixture.label_sizes)
        ends = (self._endings @ joint.reshape(len(joint), -1)).reshape(-1, *joint.shape[1:])
        return ends[-1], ends[:-1].min(axis=0)

    def _plan(
        self,
        lookahead: Lookahead,
        cases: Batch,
        weights: Floats,
        stop_cost: Floats,
        offer: Offer,
        rows: Rows,
    ) -> tuple[Flags, Floats]:
        tariff, tree, singles = self._tariff, lookahead.tree, lookahead.singles
        price, is_open = offer.cost[rows], offer.open[rows]
        chance, stopping = self._stopping(weights, lookahead.table)
        # Any test, and then stopping. The tree adds what may follow the most promising ones.
        after_each = lookahead.outcomes.by_part(stopping[:, :singles])
        cost = after_each + price + tariff.round_cost
        for test, need in offer.needs.items():
            cost[:, test] += tariff.round_cost * (need[rows].sum(axis=1) - 1)
        if tree:
            planned = tree.costs(chance[:, singles:], stopping[:, singles:], offer, rows)
            cost[:, tree.tests] = np.minimum(cost[:, tree.tests], planned[:, : len(tree.tests)])
        order = tariff.best(-cost, is_open)
        least = np.where(is_open, cost, NEVER).min(axis=1)
        if tariff.rounds_matter:
            if tree:
                move = planned.round(PLACES).argmin(axis=1)
                better = (planned.min(axis=1) - least).round(PLACES) < 0
                order[better], least[better] = (
                    tree.first_moves[move[better]],
                    planned.min(axis=1)[better],
                )
            if not lookahead.is_complete:
                alone, in_batch = stop_cost[:, None] - after_each, np.arange(len(cases))[rows]
                for at in np.flatnonzero(order.any(axis=1)):
                    start = RoundStart(int(in_batch[at]), weights[at], order[at], alone[at])
                    order[at], gained = self._filled_round(lookahead, cases, offer, start)
                    least[at] -= gained
        order &= ((stop_cost - least).round(PLACES) > 0)[:, None]
        return order, stop_cost[:, None] - cost + price

    def _filled_round(
        self, lookahead: Lookahead, cases: Batch, offer: Offer, start: RoundStart
    ) -> tuple[Flags, float]:
        """For one case: the larger round, and what the additions save beyond their price."""
        forecast = Forecast(start.weights, lookahead.outcomes, self._each_test, self._savings)
        return filled_round(start.first, start.savings, forecast, self._tariff, offer, start.row)

    def _savings(
        self, weights: Floats, outcomes: PossibleResults, seen: int
    ) -> tuple[Floats, Floats]:
        joint = outcomes.joint(weights)
        now = self._tariff.stop_cost(outcomes.by_label(joint))
        return now[:, None] - outcomes.by_part(least_cost(self._tariff.endings, joint)), now
