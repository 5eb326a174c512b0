"""Chooses the stopping rule by its cost on held-out rows (Equation 15).

A rule is a pair of numbers, eagerness and redundancy, which turn a test's gain into money
(Equation 14). A case goes on while the best test's gain is worth more than its price. So the rule
decides when a case stops, and never which test comes next, and the choice takes three steps:

1. `plausible_rules` tries the whole grid of rules on a few cases, and drops the plainly bad ones.
2. `work_up` takes each held-out case as far as any remaining rule would, and notes at every step
   what stopping there would cost.
3. `Paths.scores` reads each rule's mean cost off those paths. The lowest score wins.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from probewise.deciding.arrays import Floats, Indices
from probewise.deciding.batch import Batch
from probewise.deciding.tariff import Tariff
from probewise.policies.auto import constants
from probewise.policies.auto.blend.planner import GreedyPlanner, gain_value
from probewise.policies.auto.blend.trust import States
from probewise.policies.auto.held_out import HeldOut
from probewise.progress import Progress

_CASES_AT_ONCE = 125  # more would not stay in the processor's cache


class _Step(NamedTuple):
    """One step of the paths, for the cases that came this far."""

    rows: Indices
    known: Indices  # the number of values
    shifts: Floats  # the base models' votes, for fitting the trust
    gain_for_price: Floats  # of the next test
    expected_cost: Floats  # of having stopped here, as the model expects it
    suffered_cost: Floats  # the same, by the true label


@dataclass(frozen=True)
class Paths:
    held_out: HeldOut
    rules: Floats  # (2, rules) as `gain_value` takes them
    steps: list[_Step]
    stake: float  # the mean cost of an error

    def scores(self) -> Floats:
        """Score each rule by Equation 15: mean cost * (1 + oddness) + haste * stake / cases."""
        size, rules = len(self.held_out.labels), self.rules[:, :, None]
        costs, goes_on = np.zeros((rules.shape[1], size)), np.ones((rules.shape[1], size), bool)
        # The expected cost is far less noisy than the one suffered, but trusts the model.
        share = constants.EXPECTED_ROWS / (constants.EXPECTED_ROWS + size)
        # Each step overwrites the cost of the cases that a rule has not stopped yet, so what is
        # left at the end is the cost at the step where that rule stops them.
        for step in self.steps:
            cost = share * step.expected_cost + (1 - share) * step.suffered_cost
            costs[:, step.rows] = np.where(goes_on[:, step.rows], cost, costs[:, step.rows])
            goes_on[:, step.rows] &= gain_value(rules, step.known) * step.gain_for_price > 1
        means = costs @ self.held_out.in_practice / size
        scores: Floats = means * (1 + _oddness(self.rules)) + _haste(self.rules) * self.stake / size
        return scores

    def states(self) -> States:
        """Sample the moments on the paths. Later ones weigh more, as labels are given then."""
        rows, known, shifts, *_ = map(np.concatenate, zip(*self.steps, strict=True))
        weights = (self.held_out.in_table / np.bincount(rows, known + 1))[rows] * (known + 1)
        stride = len(rows) // constants.MOST_STATES + 1
        some = np.random.default_rng(0).permutation(len(rows))[::stride]
        return States(
            shifts[some], known[some], self.held_out.labels[rows[some]], weights[some] * stride
        )


def _oddness(rules: Floats) -> Floats:
    """Find the share by which each rule's cost is raised for being far from the usual rule.

    Many rules cost nearly the same on a few hundred cases. This breaks such near ties toward the
    rule that does well on most tables, and not toward whichever was luckiest.
    """
    offsets, usual = np.array([constants.RULE_OFFSETS, constants.USUAL_RULE])[..., None]
    oddness: Floats = np.dot(
        constants.RULE_PULLS, np.log2((rules + offsets) / (usual + offsets)) ** 2
    )
    return oddness


def _haste(rules: Floats) -> Floats:
    """Find how many unseen errors each rule is charged for stopping sooner than the usual one.

    A few rows show what an early stop saves, but not the rare errors that it adds.
    """
    known = np.array(constants.HASTE_AT)
    sooner = np.log2(gain_value(np.array(constants.USUAL_RULE), known) / gain_value(rules, known))
    haste: Floats = constants.HASTE_PULL * np.maximum(sooner, 0) ** 2
    return haste


def plausible_rules(
    planner: GreedyPlanner, tariff: Tariff, held_out: HeldOut, progress: Progress
) -> Floats:
    """Find the rules that do well on a few cases. Without the rest, paths are far shorter."""
    rules: Floats = np.array(list(product(constants.EAGERNESS, constants.REDUNDANCY))).T
    few = held_out.take(slice(constants.PILOT_ROWS))
    scores = work_up(planner, tariff, few, rules, progress, constants.PILOT_WORK).scores()
    return rules[:, scores <= scores.min() * (1 + constants.PILOT_MARGIN)]


def work_up(
    planner: GreedyPlanner,
    tariff: Tariff,
    held_out: HeldOut,
    rules: Floats,
    progress: Progress,
    most_work: float = np.inf,
) -> Paths:
    """Work up the held-out cases as far as the most eager of `rules` would take each.

    Only the first cases are taken, if all of them would need more than `most_work`.
    """
    size, steps = len(held_out.labels), []
    cases = Batch.blank(tariff.problem, size)
    cases.reveal(np.arange(size), tariff.in_hand, held_out.values)
    for start in range(0, size, _CASES_AT_ONCE):
        rows = np.arange(start, min(start + _CASES_AT_ONCE, size))
        while rows.size:
            offer = tariff.offer(some := cases.take(rows))
            offer.open &= ~tariff.is_defining  # it is among the endings
            belief, stop_cost, _, gains, prices, best = planner.appraise(some, offer)
            ending = (belief.probabilities @ tariff.endings.T).argmin(axis=1)
            suffered = tariff.endings[ending, held_out.labels[rows]]
            costs = some.spent + stop_cost, some.spent + suffered
            gain_for_price = ((gains + 1e-9) / (prices + 1e-12) * best).sum(axis=1)
            known = belief.votes.known
            steps.append(_Step(rows, known, belief.votes.shifts, gain_for_price, *costs))
            # A case goes on if any rule would have it do so.
            goes_on = gain_value(rules[:, :, None], known).max(axis=0) * gain_for_price > 1
            order = tariff.ready(best, offer)
            bill = tariff.bill(order, offer.fees_due)
            goes_on &= order.any(axis=1)
            rows, order = rows[goes_on], order[goes_on]
            cases.buy(rows, order, bill[goes_on])
            cases.reveal(rows, order @ tariff.yields > 0, held_out.values)
        end = start + _CASES_AT_ONCE
        done = max(end / size, sum(len(step.rows) for step in steps) * planner.work / most_work)
        progress(min(done, 1))
        if done >= 1:
            break
    return Paths(held_out.take(slice(end)), rules, steps, float(tariff.loss.max(axis=1).mean()))
