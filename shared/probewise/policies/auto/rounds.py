"""Adds tests to a round while running them now costs less than waiting to see (Equation 15).

The round's results are imagined in a few dozen futures, on a sample of the components.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.tariff import Offer, Tariff
from probewise.policies.auto import constants
from probewise.policies.auto.possible_results import PossibleResults, together
from probewise.policies.fitting.platt import softmax
from probewise.terms.money import PLACES

Savings = Callable[[Floats, PossibleResults, int], tuple[Floats, Floats]]
"""Takes (n, K) weights, the outcomes of P parts, and how many other parts the round reveals.
Gives the (n, P) saving from each part, and the (n,) most that could be saved."""

# A Latin hypercube. NumPy promises that this old generator's numbers never change.
_UNIFORM = (
    np.random.RandomState(0).rand(64, constants.FUTURES).argsort(axis=1) + 0.5
) / constants.FUTURES


class Forecast(NamedTuple):
    """A planner's view of one case."""

    weights: Floats  # (K,)
    outcomes: PossibleResults
    reveals: Floats  # (T, P) 1 where a test would reveal a part
    savings: Savings
    markup: float = 0  # on the price of an added test; waiting would often show a better one


def filled_round(
    first: Flags, savings: Floats, forecast: Forecast, tariff: Tariff, offer: Offer, row: int
) -> tuple[Flags, float]:
    """Fill a round that begins with `first`, and say what the additions save beyond their price.

    `savings` (T,) are those of each test alone. The case is `row` of the offer.
    """
    basket, futures = _Basket(tariff, offer, row), _Futures(forecast, tariff)
    for test in np.flatnonzero(first).tolist():
        basket.add(test)
    # Waiting is worth nothing in the last round, and less the fewer rounds are left.
    patience = (1 - 1 / offer.rounds_left[row]) ** constants.PATIENCE_POWER
    promise, gained = savings / (offer.cost[row] + 1e-9), 0.0
    for most_added in constants.ADDITIONS:
        tests = tariff.by_name[basket.could_take[tariff.by_name]]
        tests = tests[np.argsort(-promise[tests].round(PLACES), kind="stable")]
        tests = tests[: constants.CANDIDATES + most_added]
        if not tests.size:
            break
        savings, at_stake = futures.savings(basket.order, tests)
        promise[tests] = futures.chances @ savings / (basket.costs[tests] + 1e-9)
        size = basket.order.sum()
        for _ in range(most_added):
            costs = basket.costs[tests]
            merit = futures.chances @ savings - costs * (1 + forecast.markup)
            if patience:
                if_later = np.maximum(savings - (costs + tariff.round_cost), 0)
                merit -= patience * (futures.chances @ if_later)
            merit = merit.round(PLACES) * basket.could_take[tests]
            best = (merit / (costs + 1e-9)).argmax()
            if merit[best] <= 0:
                break
            basket.add(tests[best])
            gained += merit[best]
            # Until the futures are looked at again, the others are taken to save a share less.
            left = 1 - savings[:, best : best + 1] / (at_stake + 1e-12)
            savings *= left
            at_stake *= left
        if basket.order.sum() == size:
            break
    return basket.order, gained


class _Basket:
    """The tests of one case's round so far, and what each other test would add to its bill."""

    def __init__(self, tariff: Tariff, offer: Offer, row: int) -> None:
        self._tariff, self._budget_left = tariff, offer.budget_left[row]
        self._fees_due = offer.fees_due[row] * tariff.fees
        self.order: Flags = np.zeros(len(tariff.tests), bool)
        self.costs: Floats = offer.cost[row].copy()
        self.could_take: Flags = offer.open[row].copy()
        for test, need in offer.needs.items():
            self.could_take[test] &= need[row].sum() == 1

    def add(self, test: int) -> None:
        tariff = self._tariff
        self.order[test], self.could_take[test] = True, False
        if tariff.has_panels:
            self.could_take &= tariff.yields @ tariff.yields[test] == 0
        self._budget_left -= self.costs[test]
        if tariff.fees.size:
            paid = self._fees_due * tariff.incurs[test]
            self._fees_due, self.costs = self._fees_due - paid, self.costs - tariff.incurs @ paid
            self.costs = np.maximum(self.costs, 0)
        if tariff.budget < np.inf:
            self.could_take &= (self.costs - self._budget_left).round(PLACES) <= 0


class _Futures:
    """Imagined results of a round.

    Each future draws a component as the truth, and the round's results from that.
    """

    def __init__(self, forecast: Forecast, tariff: Tariff) -> None:
        self._forecast, weights, labels = forecast, forecast.weights, forecast.outcomes.labels
        # A rare label with a dear error must have its share of the draws.
        stakes = tariff.loss.max(axis=1) + 1e-9
        emphasis = np.sqrt(stakes / (np.bincount(labels, weights) + 1e-30))[labels]
        drawn = _evenly_drawn(weights * emphasis, constants.SAMPLED_COMPONENTS)
        components, times = np.unique(drawn, return_counts=True)
        self._outcomes = forecast.outcomes.of_components(components)
        self._truths = _evenly_drawn(times.astype(float), constants.FUTURES)
        chances = 1 / emphasis[components[self._truths]]
        self.chances: Floats = chances / chances.sum()
        self._log_weights = np.tile(np.log(times / emphasis[components]), (constants.FUTURES, 1))
        self._seen: Flags = np.zeros(len(forecast.outcomes.parts), bool)

    def savings(self, order: Flags, tests: Indices) -> tuple[Floats, Floats]:
        """Once the results of `order` are in: (futures, tests) savings, and the most to save."""
        forecast, outcomes = self._forecast, self._outcomes
        seen = order @ forecast.reveals > 0
        self._imagine(np.flatnonzero(seen & ~self._seen))
        self._seen = seen
        reveals = forecast.reveals[tests]
        parts = np.flatnonzero(reveals.any(axis=0))
        savings, at_stake = forecast.savings(
            softmax(self._log_weights), outcomes.of_parts(parts), int(seen.sum())
        )
        has_panels = reveals.sum(axis=1).max(initial=0) > 1  # of the parts that are still open
        return together(savings, at_stake, reveals[:, parts], has_panels), at_stake[:, None]

    def _imagine(self, parts: Indices) -> None:
        """Draw each future's results of these parts, and weigh its components by them (2)."""
        if not parts.size:
            return
        new, places = self._outcomes.of_parts(parts), np.arange(len(parts))
        # Each part's chances add up to 1, so one running sum serves all the parts.
        running = new.table[self._truths].cumsum(axis=1)
        uniform = _UNIFORM[(self._seen.sum() + places) % len(_UNIFORM)].T + places
        has_passed = running > uniform.repeat(new.part_sizes, axis=1)
        is_drawn = has_passed.copy()
        is_drawn[:, 1:] &= ~has_passed[:, :-1]
        is_drawn[:, new.part_firsts] = has_passed[:, new.part_firsts]
        self._log_weights = self._log_weights + is_drawn @ np.log(new.table.T + 1e-12)


def _evenly_drawn(weights: Floats, count: int) -> Indices:
    """Systematic sampling: ascending positions, each about as often as its weight says."""
    running = weights.cumsum()
    drawn: Indices = running.searchsorted((np.arange(count) + 0.5) / count * running[-1])
    return drawn
