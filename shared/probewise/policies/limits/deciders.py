"""How the policies for lines decide. Each labels every unit as passed.

The model's rules overrule that where a spec limit is broken.
"""

from abc import ABC, abstractmethod
from graphlib import TopologicalSorter

import numpy as np

from probewise.deciding.arrays import Arrays, Flags, Floats
from probewise.deciding.batch import Batch
from probewise.deciding.incidence import Incidence
from probewise.deciding.protocol import PolicyDecisions
from probewise.deciding.rules import RuleTable
from probewise.deciding.tariff import Offer, Tariff
from probewise.policies.limits.branches import Branches, firsts_of
from probewise.policies.limits.failures import Chances, Failures

_TINY = 1e-12


class _LineDecider(ABC):
    why_stop: str
    _sure: Flags | None = None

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
        self._stages = _stages(arrays, tariff, with_branches=not tariff.rounds_matter)

    def decide(self, cases: Batch, offer: Offer) -> PolicyDecisions:
        chances = self._failures.chances(cases)
        savings, fails = self._escape_cost * chances.by_test, chances.fails
        does_not_apply = self._branches.ruled_out(cases) if self._branches.after else None
        applies = offer.open if does_not_apply is None else offer.open & ~does_not_apply
        order, savings = self._order(cases, offer, applies, savings * applies, chances)
        fails[self._limits.applying(cases).any(axis=1)] = 1
        probabilities = np.empty((len(cases), 2))
        probabilities[:, self._fail], probabilities[:, 1 - self._fail] = fails, 1 - fails
        unread = cases.closed & np.isnan(cases.values) & self._needs_reading
        return PolicyDecisions(
            order=order,
            label=np.full(len(cases), 1 - self._fail),
            probabilities=probabilities,
            savings=savings,
            why_stop=self.why_stop,
            refer=np.asarray(unread.any(axis=1)),
            why_refer="A test has given no reading, so its limit could not be checked.",
            does_not_apply=does_not_apply,
            told_by=self._branches.after,
            sure=self._sure,
        )

    @abstractmethod
    def _order(
        self, cases: Batch, offer: Offer, applies: Flags, savings: Floats, chances: Chances
    ) -> tuple[Flags, Floats]:
        """Choose among the (n, T) tests on offer that may apply. Return also what each saves."""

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


class ByThresholds(_LineDecider):
    """It runs each test whose failure is at least as likely as its threshold in `foresight`."""

    def __init__(
        self, arrays: Arrays, tariff: Tariff, thresholds: Floats, merit: Floats | None = None
    ) -> None:
        """Both are (T,). The tests of higher `merit` come first, unless a program has an order."""
        super().__init__(arrays, tariff)
        self._thresholds, self._merit, self._sure = thresholds, merit, thresholds == 0
        is_fixed = (self._sure | np.isinf(thresholds)).all()
        rest = "the plan has no further test" if is_fixed else "no further test is worth its price"
        self.why_stop = f"No limit is broken, and {rest}."

    def _order(
        self, cases: Batch, offer: Offer, applies: Flags, savings: Floats, chances: Chances
    ) -> tuple[Flags, Floats]:
        tariff = self._tariff
        wanted = applies & ((chances.by_spread @ tariff.yielding.T).round(12) >= self._thresholds)
        if tariff.problem.program or self._merit is None:
            return wanted, savings
        for waits_for in self._stages:
            wanted &= applies @ waits_for.T == 0
        if tariff.rounds_matter:
            return tariff.cover(cases.closed, wanted), savings
        return self._best(self._merit, wanted, cases), savings


class InAnyOrder(_LineDecider):
    """It runs the likeliest failure for its price next, while one is worth that price."""

    why_stop = "No limit is broken, and no further test is worth its price."

    def _order(
        self, cases: Batch, offer: Offer, applies: Flags, savings: Floats, chances: Chances
    ) -> tuple[Flags, Floats]:
        tariff = self._tariff
        gain, cost, is_ready = self._with_what_follows(savings, offer)
        is_worth_it = is_ready & (gain > cost)
        if tariff.rounds_matter:
            surplus = ((gain - cost) * is_worth_it).sum(axis=1, keepdims=True)
            order = tariff.cover(cases.closed, is_worth_it & (surplus > tariff.round_cost))
        else:
            order = self._best(np.log((gain + _TINY) / (cost + _TINY)), is_worth_it, cases)
        return order, np.maximum(gain - cost + offer.cost, 0) * is_ready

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


def _stages(arrays: Arrays, tariff: Tariff, *, with_branches: bool) -> list[Incidence]:
    """(T, T) for each depth, the deepest first: 1 where the row's test waits for the column's."""
    firsts = firsts_of(arrays, tariff, with_branches=with_branches)
    depths: dict[int, int] = {}
    for test in TopologicalSorter(firsts).static_order():
        depths[test] = 1 + max((depths[first] for first in firsts.get(test, ())), default=-1)
    pairs: list[list[tuple[int, int]]] = [[] for _ in range(max(depths.values(), default=0))]
    for test, awaited in firsts.items():
        pairs[-depths[test]] += ((test, first) for first in awaited)
    shape = len(tariff.tests), len(tariff.tests)
    return [Incidence(rows, columns, shape) for rows, columns in map(np.transpose, pairs)]
