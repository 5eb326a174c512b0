"""Chooses the tests of the best fixed plan.

A test stays if the failures that only it would catch, and half a failure that nobody has seen yet,
cost more than it does. Tests are dropped one after another, the least useful first, so of several
that catch the same units the cheapest stays.
"""

from graphlib import TopologicalSorter

import numpy as np

from probewise.deciding.arrays import Arrays, Flags, Floats, Indices
from probewise.deciding.tariff import Tariff
from probewise.policies.limits.branches import firsts_of
from probewise.policies.limits.failures import UNSEEN


class Worth:
    """What each of a tariff's T tests is worth to one unit, by the record in `arrays`."""

    def __init__(self, arrays: Arrays, tariff: Tariff) -> None:
        problem, self._tariff, self._count = tariff.problem, tariff, len(tariff.tests)
        self._patterns, self._tests = arrays["pattern_tests"].T
        self._rates: Floats = arrays["pattern_rates"]
        has_limits = np.array([bool(a.limits) for a in problem.attributes.values()])
        self.unseen: Floats = UNSEEN / (arrays["tested"] + 1) * (has_limits @ tariff.yielding.T > 0)
        self.failure_rates = self._by_test(self._rates[self._patterns])
        self.escape_cost = float(tariff.loss[problem.fail_position, 1 - problem.fail_position])
        self.firsts = firsts_of(arrays, tariff)

    def caught_by_no_other(self, kept: Flags) -> Floats:
        """Return the (T,) rates of each test's failures that no other `kept` test catches."""
        others = self._catchers(kept)[self._patterns] - kept[self._tests]
        return self._by_test(self._rates[self._patterns] * (others == 0))

    def with_firsts(self, tests: Flags) -> Flags:
        """Add to (T,) `tests` those that they require, and those that tell whether they apply."""
        tests = tests.copy()
        for test in reversed([*TopologicalSorter(self.firsts).static_order()]):
            tests[list(self.firsts.get(test, ()))] |= tests[test]
        return tests

    def best_plan(self) -> Flags:
        tariff, everything = self._tariff, np.ones(self._count, bool)
        worth = self.escape_cost * (self.caught_by_no_other(everything) + self.unseen)
        worth, fixed = worth - tariff.prices, self.with_firsts(tariff.never_skipped)
        is_linked = self._by_test(self._catchers(everything)[self._patterns] > 1) > 0
        is_linked |= tariff.incurs.any(axis=1)
        is_linked[[first for some in self.firsts.values() for first in some]] = True
        kept: Flags = fixed | is_linked | (worth >= 0)
        alone = [np.array([test]) for test in worth.argsort(kind="stable") if is_linked[test]]
        # A fee, or a test that must come first, may be too dear only for all that need it together.
        for tests in (*alone, *map(np.flatnonzero, tariff.incurs.T)):
            dropped = self._with_followers(tests) & kept
            if not (dropped & fixed).any() and self._saves(kept, dropped):
                kept &= ~dropped
        return kept

    def _saves(self, kept: Flags, dropped: Flags) -> bool:
        left = kept & ~dropped
        is_lost = (self._catchers(kept) > 0) & (self._catchers(left) == 0)
        before, after = self._tariff.bill_afresh(np.array([kept, left]))
        escapes = self._rates[is_lost].sum() + self.unseen[dropped].sum()
        return bool(before - after > self.escape_cost * escapes)

    def _with_followers(self, tests: Indices) -> Flags:
        found = np.zeros(self._count, bool)
        found[tests] = True
        for test in TopologicalSorter(self.firsts).static_order():
            found[test] |= found[list(self.firsts.get(test, ()))].any()
        return found

    def _catchers(self, kept: Flags) -> Indices:
        """Count, for each pattern, the `kept` tests in it."""
        return np.bincount(self._patterns[kept[self._tests]], minlength=len(self._rates))

    def _by_test(self, amounts: Floats | Flags) -> Floats:
        return np.bincount(self._tests, amounts, self._count).astype(float)
