"""Works up past cases with the greedy planner, to see what it asks and where it should stop.

The planner's *eagerness* is the factor in Equation 14. It changes only where a case stops, and not
which test comes next. So one run that stops late shows the cost of every lower eagerness.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from probewise.deciding.arrays import Arrays, Flags, Floats, Indices
from probewise.deciding.batch import Batch
from probewise.deciding.tariff import Tariff
from probewise.deciding.training_set import Training
from probewise.policies.auto import constants
from probewise.policies.auto.network.belief import MixtureWithNetwork
from probewise.policies.auto.network.planner import AskingPlanner
from probewise.progress import Progress
from probewise.terms.amendment import amended

_CASES_AT_ONCE = 250


class Paths(NamedTuple):
    """The way of n rows through S steps in all. At each step a case orders a test, or stops."""

    rows: Indices  # (n,)
    arrivals: Floats  # (n, A) the step at which each value came: 0 in hand, and infinity for never
    needed: Floats  # (S,) the least eagerness at which the step's case comes this far
    changes: Floats  # (S,) what coming this far adds to its spend and its cost of stopping

    def cheapest_eagerness(self) -> float:
        """Find the eagerness of least cost, with a slight pull toward the usual one.

        One result of a rule with three conditions tells little, so its gain understates what
        starting on that rule would save. With noisy labels, a gain overstates it.
        """
        tried = np.geomspace(*constants.EAGERNESS_RANGE, 25)
        # A step that is only just reached counts in part, which smooths the curve.
        reached = expit(np.log(tried[:, None] / self.needed) / constants.EAGERNESS_BLUR)
        pull = constants.EAGERNESS_PULL * np.log(tried / constants.EAGERNESS) ** 2
        return float(tried[(np.log(reached @ self.changes + 1e-9) + pull).argmin()])


class Rehearsal:
    """A model's work on the rows of a table, whose errors are costed by their (n, C) `chances`.

    It orders one test at a time, whatever the problem says of rounds.
    """

    def __init__(self, arrays: Arrays, training: Training, chances: Floats) -> None:
        self._training, self._chances = training, chances
        self._tariff = Tariff(amended(training.problem, {"max_rounds": None, "round_cost": 0}))
        self._model = MixtureWithNetwork(arrays)
        plain = {**arrays, "stopping": np.array([1, constants.REDUNDANCY])}
        self._planner = AskingPlanner(plain, self._tariff, self._model)

    def paths(self, rows: Indices, eagerness: float, progress: Progress) -> Paths:
        """Work up the `rows` in their order, or as many of them as take enough steps."""
        parts = []
        for start in range(0, len(rows), _CASES_AT_ONCE):
            parts.append(self._work_up(rows[start : start + _CASES_AT_ONCE], eagerness))
            steps = sum(len(part.needed) for part in parts)
            done = max(steps / constants.MOST_STATES, (start + _CASES_AT_ONCE) / len(rows))
            progress(min(done, 1))
            if done >= 1:
                break
        return Paths(*map(np.concatenate, zip(*parts, strict=True)))

    def _work_up(self, rows: Indices, eagerness: float) -> Paths:
        tariff, values = self._tariff, self._training.values[rows]
        cases, going = Batch.blank(tariff.problem, len(rows)), np.arange(len(rows))
        arrivals, shown = np.full(values.shape, np.inf), tariff.in_hand
        needed, costs = np.full(len(rows), 1e-9), np.zeros(len(rows))
        steps: list[tuple[Floats, Floats]] = []
        while going.size:
            is_new = cases.reveal(going, shown, values)
            arrivals[going] = np.where(is_new, len(steps), arrivals[going])
            order, bill, least, stop_cost = self._step(cases.take(going), rows[going])
            cost = (cases.spent[going] + stop_cost) * self._training.weights[rows[going]]
            steps.append((needed[going], cost - costs[going]))
            needed[going], costs[going] = np.maximum(needed[going], least), cost
            cases.buy(going, order, bill)
            goes_on = order.any(axis=1) & (least < eagerness)
            going, shown = going[goes_on], order[goes_on] @ tariff.yielding > 0
        return Paths(rows, arrivals, *map(np.concatenate, zip(*steps, strict=True)))

    def _step(self, cases: Batch, rows: Indices) -> tuple[Flags, Floats, Floats, Floats]:
        """Find the next orders, their bill, the eagerness that they need, and the cost of stopping.

        The network has seen these rows, so their chances flatter it. Its own risk counts as much.
        """
        tariff, belief = self._tariff, self._model.belief(cases)
        offer, risk = tariff.offer(cases), tariff.stop_cost(belief.probabilities)
        offer.open[:, tariff.is_defining] = False  # running it is one of the endings
        ranking = self._planner.ranking(cases, offer, belief, risk)
        wanted = tariff.with_free_tests(ranking.best, offer)
        least = (wanted * ranking.prices / (ranking.savings + 1e-12)).sum(axis=1)
        ending = tariff.endings[tariff.cheapest_ending(belief.probabilities)]
        stop_cost = (risk + (ending * self._chances[rows]).sum(axis=1)) / 2
        order = tariff.ready(wanted, offer)
        return order, tariff.bill(order, offer.fees_due), least, stop_cost
