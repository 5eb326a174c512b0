"""For production lines: only a broken spec limit fails a unit. See docs/explanation/spec-limits.md.

Testing in order of the chance of failing over the price is the cheapest way to settle an OR. Here a
test must also be worth its price, so a unit may pass before the OR is settled.
"""

from dataclasses import dataclass
from graphlib import TopologicalSorter

import numpy as np

from probewise.deciding.arrays import Arrays, Flags, Floats
from probewise.deciding.batch import Batch
from probewise.deciding.incidence import Incidence
from probewise.deciding.protocol import Decider, Policy, PolicyDecisions
from probewise.deciding.rules import RuleTable, broken_spec_limits
from probewise.deciding.tariff import Offer, Tariff
from probewise.deciding.training_set import Training
from probewise.errors import InputError
from probewise.policies.limits.branches import Branches, fit_branches
from probewise.policies.limits.failures import Failures, fit_failures

_TINY = 1e-12
_SELDOM_BLANK = 0.01  # of passed units; a test that more of them lack does not always apply
_MOST_TESTS_IN_TURN = 200  # a longer program is ordered in growing rounds
_ROUND_GROWTH = 0.5  # the size of such a round, as a share of the tests that the unit has had


@dataclass
class Limits(Policy):
    """A policy that runs the likeliest failures first.

    It skips the tests whose escapes cost less than they do.
    """

    name = "limits"
    learns_from_blanks = True
    labels_by_limits = True

    def fit(self, training: Training) -> Arrays:
        problem, values = training.problem, training.values
        if not problem.has_spec_limits:
            raise InputError(
                "the policy limits needs spec limits; give --limits FILE, or limits in the "
                "problem file"
            )
        cases = Batch.of_values(problem, values, np.zeros(values.shape, np.int8))
        passed = training.labels != problem.fail_position
        is_long = len(problem.tests) > _MOST_TESTS_IN_TURN
        return {
            **({"round_growth": np.array(_ROUND_GROWTH)} if is_long else {}),
            **fit_failures(training, broken_spec_limits(problem, cases)),
            **fit_branches(training.tariff, values, passed),
            "always_read": always_read(training),
        }

    @staticmethod
    def bind(arrays: Arrays, tariff: Tariff) -> Decider:
        return _Flow(arrays, tariff)


def always_read(training: Training) -> Flags:
    """Find the (A,) readings that nearly every passed unit has. The others do not always apply."""
    passed = training.labels != training.problem.fail_position
    return np.asarray(np.isnan(training.values[passed]).mean(axis=0) < _SELDOM_BLANK)


class _Flow:
    """The decider of the policy `limits`, which labels every unit as passed.

    The model's rules overrule that where a spec limit is broken.
    """

    def __init__(self, arrays: Arrays, tariff: Tariff) -> None:
        problem, self._tariff = tariff.problem, tariff
        self._failures, self._branches = Failures(arrays, tariff), Branches(arrays, tariff)
        self._limits = RuleTable(problem, problem.spec_limit_rules)
        has_spec_limits = [bool(attribute.limits) for attribute in problem.attributes.values()]
        self._needs_reading = arrays["always_read"] & has_spec_limits
        self._round_growth = float(arrays.get("round_growth", 0))
        self._fail = problem.fail_position
        self._escape_cost = tariff.loss[self._fail, 1 - self._fail]
        # Where rounds are few or dear, a branch's tests do not wait to learn whether they apply.
        self._stages = _stages(tariff, {} if tariff.rounds_matter else self._branches.after)

    def decide(self, cases: Batch, offer: Offer) -> PolicyDecisions:
        tariff, size = self._tariff, len(cases)
        by_test, fails = self._failures.chances(cases)
        savings = self._escape_cost * by_test
        does_not_apply = self._branches.ruled_out(cases) if self._branches.after else None
        if does_not_apply is not None:
            savings *= ~does_not_apply
        gain, cost, is_ready = self._with_what_follows(savings * offer.open, offer)
        is_worth_it = is_ready & (gain > cost)
        if tariff.rounds_matter:
            surplus = ((gain - cost) * is_worth_it).sum(axis=1, keepdims=True)
            order = tariff.cover(cases.closed, is_worth_it & (surplus > tariff.round_cost))
        else:
            order = self._best(np.log((gain + _TINY) / (cost + _TINY)), is_worth_it, cases)
        fails[self._limits.applying(cases).any(axis=1)] = 1
        probabilities = np.empty((size, 2))
        probabilities[:, self._fail], probabilities[:, 1 - self._fail] = fails, 1 - fails
        unread = cases.closed & np.isnan(cases.values) & self._needs_reading
        return PolicyDecisions(
            order=order,
            label=np.full(size, 1 - self._fail),
            probabilities=probabilities,
            savings=np.maximum(gain - cost + offer.cost, 0) * is_ready,
            why_stop="No limit is broken, and no further test is worth its price.",
            refer=np.asarray(unread.any(axis=1)),
            why_refer="A test has given no reading, so its limit could not be checked.",
            does_not_apply=does_not_apply,
            told_by=self._branches.after,
        )

    def _best(self, merit: Floats, among: Flags, cases: Batch) -> Flags:
        """Choose the (n, T) tests of the next round: the best one or, in a long program, a few.

        Each decision looks at all T tests, so T rounds would take a time of T squared. Rounds that
        grow by half are about 2.5 ln T, and a unit that fails gets at most half as many tests more.
        """
        tariff = self._tariff
        if not self._round_growth or tariff.problem.has_overlapping_tests:
            return tariff.best(merit, among)
        sizes = np.maximum(self._round_growth * cases.ordered.sum(axis=1), 1).astype(np.intp)
        return tariff.best_few(merit, among, sizes)

    def _with_what_follows(self, gain: Floats, offer: Offer) -> tuple[Floats, Floats, Flags]:
        """Return the gain, the cost, and whether a test can be run now, each as (n, T).

        Tests may be worth a shared fee, or a test that must come first, only together. So a fee is
        spread over its tests by their surplus, and a first test is credited with those that wait.
        """
        tariff, is_ready = self._tariff, offer.open
        cost = np.broadcast_to(tariff.prices, gain.shape)
        if tariff.fees.size:
            surplus, due = np.maximum(gain - cost, 0), offer.fees_due * tariff.fees
            fee_per_surplus = due / (surplus @ tariff.incurs + _TINY)
            share, whole = surplus * (fee_per_surplus @ tariff.incurs.T), due @ tariff.incurs.T
            cost = cost + np.where(surplus > 0, share, whole)
        for waits_for in self._stages:
            awaited = offer.open @ waits_for.T
            share = (gain > cost) / np.maximum(awaited, 1)
            gain = gain + ((gain * share) @ waits_for) * offer.open
            cost = cost + ((cost * share) @ waits_for) * offer.open
            is_ready = is_ready & (awaited == 0)
        return gain, cost, is_ready


def _stages(tariff: Tariff, branches: dict[int, int]) -> list[Incidence]:
    """(T, T) for each depth, the deepest first: 1 where the row's test waits for the column's."""
    firsts = {test: {*required} for test, required in tariff.requires.items()}
    for test, first in branches.items():
        if not _waits_for(
            firsts, first, test
        ):  # what the problem requires outranks what was learned
            firsts.setdefault(test, set()).add(first)
    depths: dict[int, int] = {}
    for test in TopologicalSorter(firsts).static_order():
        depths[test] = 1 + max((depths[first] for first in firsts.get(test, ())), default=-1)
    pairs: list[list[tuple[int, int]]] = [[] for _ in range(max(depths.values(), default=0))]
    for test, awaited in firsts.items():
        pairs[-depths[test]] += ((test, first) for first in awaited)
    shape = len(tariff.tests), len(tariff.tests)
    return [Incidence(rows, columns, shape) for rows, columns in map(np.transpose, pairs)]


def _waits_for(firsts: dict[int, set[int]], test: int, other: int) -> bool:
    """Tell whether `test` is `other`, or must come after it, directly or through other tests."""
    reached, new = set[int](), {test}
    while new:
        reached |= new
        new = {first for each in new for first in firsts.get(each, ())} - reached
    return other in reached
