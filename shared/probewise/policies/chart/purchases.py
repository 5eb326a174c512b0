"""What the cases on a path have bought so far, and what a further question would cost them."""

from typing import NamedTuple

import numpy as np

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.batch import Batch
from probewise.deciding.tariff import Tariff
from probewise.policies.chart.graph import taken


class Bought(NamedTuple):
    """The orders on n paths."""

    ordered: Flags  # (n, T)
    spent: Floats  # (n,) counted against the budget
    rounds: Indices  # (n,)


class Purchase(NamedTuple):
    """The tests that n questions run."""

    run: Flags  # (n, T) without those that must come first
    price: Floats  # (n,) with those, the fees and the waiting
    after: Bought


def at_the_start(tariff: Tariff) -> Bought:
    """Count the tests that rules order for everyone as run.

    The money and the rounds that other rules and a defining test may take are set aside.
    """
    problem = tariff.problem
    always = [test for rule in problem.all_rules if not rule.when for test in rule.order]
    perhaps = [rule.order for rule in problem.all_rules if rule.when and rule.order]
    if tariff.cost_of_measuring < np.inf:
        perhaps.append((problem.cheapest_test_for(str(problem.defining_attribute)),))
    first = problem.in_rounds(always)
    run = [test for tests in first for test in tests]
    later = [tests for wanted in perhaps for tests in problem.in_rounds(wanted, run)]
    spent = problem.price_of({*run, *(test for tests in later for test in tests)})
    ordered = np.isin(tariff.tests, run)
    return Bought(ordered[None], np.array([float(spent)]), np.array([len(first) + len(later)]))


def _with_requirements(tests: Flags, needs: dict[int, Flags]) -> Flags:
    """Add to the (n, T) `tests` those that must come first. `needs` is as in an `Offer`."""
    tests = tests.copy()
    for test, need in needs.items():
        tests |= need & tests[:, [test]]
    return tests


class Shop:
    """The tests on offer to n paths, for questions about the A attributes in `columns`."""

    def __init__(self, tariff: Tariff, columns: Indices, yields: Flags, bought: Bought) -> None:
        """`yields` is (T, A)."""
        self._tariff, self._yields, self._bought = tariff, yields, bought
        cases = Batch.blank(tariff.problem, len(bought.spent))
        cases.ordered, cases.spent, cases.rounds = bought
        cases.arrival[(bought.ordered @ tariff.yielding > 0) | tariff.in_hand] = 1
        self._offer = offer = tariff.offer(cases)
        self._is_there = cases.closed[:, columns]
        self._rounds = np.ones(offer.cost.shape, np.intp)
        for test, need in offer.needs.items():  # at most; some may share a round
            self._rounds[:, test] = need.sum(axis=1)
        can_run = offer.open & ~tariff.is_defining
        self._costs = np.where(can_run, offer.cost + tariff.round_cost * self._rounds, np.inf)
        cheapest = tariff.yielding.reduced(np.minimum, self._costs, np.inf)[:, columns]
        self.prices: Floats = np.where(self._is_there, 0, cheapest)
        """The (n, A) cost of asking about each attribute. It is infinite if that cannot be done."""

    def buy(self, paths: Indices, wanted: Indices, extras: Indices) -> Purchase:
        """Buy the first of each path's (m, any) `wanted` attributes, if it is not there yet.

        A path with (m,) `extras` stocks up. It takes the panel that is cheapest for what it holds,
        and where rounds matter, the tests for that many more attributes.
        """
        tariff, offer = self._tariff, self._offer
        costs, fees_due = self._costs[paths], offer.fees_due[paths]
        is_there, each = self._is_there[paths], np.arange(len(paths))
        if tariff.problem.has_overlapping_tests:
            new = np.maximum((~is_there).astype(float) @ self._yields.T, 1)
            costs = np.where(extras[:, None] > 0, costs / new, costs)
        needs = {test: need[paths] for test, need in offer.needs.items()}

        def test_for(attributes: Indices) -> Flags:
            sources = self._yields.T[attributes] & (costs < np.inf)
            return tariff.best(-costs, sources & ~is_there[each, attributes][:, None])

        run, left = test_for(wanted[:, 0]), extras * tariff.rounds_matter
        for attributes in wanted.T[1:]:
            if not (left := left * run.any(axis=1)).any():
                break
            is_there |= run @ self._yields
            more = test_for(attributes) & (left > 0)[:, None]
            bill = tariff.bill(_with_requirements(run | more, needs), fees_due)
            more &= (bill <= offer.budget_left[paths])[:, None]
            run, left = run | more, left - more.any(axis=1)
        order = _with_requirements(run, needs)
        bill, rounds = tariff.bill(order, fees_due), (self._rounds[paths] * run).max(axis=1)
        ordered, spent, before = taken(self._bought, paths)
        after = Bought(ordered | order, spent + bill, before + rounds)
        return Purchase(run, bill + tariff.round_cost * rounds, after)
