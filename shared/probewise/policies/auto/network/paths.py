"""Works up past cases with a model, to see what it asks and where it should stop.

The greedy planner's *eagerness* is the factor in Equation 14. With one test in each round, it
changes only where a case stops. So one run that stops late shows the cost of every lower eagerness.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from probewise.deciding.arrays import Floats, Indices
from probewise.deciding.batch import Batch
from probewise.deciding.batch_decisions import BatchDecisions, DecidedBy
from probewise.deciding.model import Model
from probewise.deciding.training_set import Training
from probewise.policies.auto import constants
from probewise.policies.auto.greedy import GreedyDecisions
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


def paths_of(
    model: Model, training: Training, chances: Floats, rows: Indices, progress: Progress
) -> Paths:
    """Work up the `rows` in their order, or as many of them as take enough steps.

    The model orders one test at a time, with no switch or safeguard. Its errors are costed by the
    table's (n, C) `chances`.
    """
    plain = amended(model.problem, {"max_rounds": None, "round_cost": 0, "mode": None})
    model, parts = model.under(plain).without_safeguards, []
    # The chances go by the table's shares of the labels, and a stated prevalence may differ.
    chances = chances * training.prior / training.counts
    chances /= chances.sum(axis=1, keepdims=True)
    for start in range(0, len(rows), _CASES_AT_ONCE):
        parts.append(_work_up(model, training, chances, rows[start : start + _CASES_AT_ONCE]))
        steps = sum(len(part.needed) for part in parts)
        done = max(steps / constants.MOST_STATES, (start + _CASES_AT_ONCE) / len(rows))
        progress(min(done, 1))
        if done >= 1:
            break
    return Paths(*map(np.concatenate, zip(*parts, strict=True)))


def _work_up(model: Model, training: Training, chances: Floats, rows: Indices) -> Paths:
    tariff, values, eagerness = model.tariff, training.values[rows], model.arrays["stopping"][0]
    cases, going = Batch.blank(model.problem, len(rows)), np.arange(len(rows))
    arrivals, shown = np.full(values.shape, np.inf), tariff.in_hand
    needed, costs = np.full(len(rows), 1e-9), np.zeros(len(rows))
    steps: list[tuple[Floats, Floats]] = []
    while going.size:
        is_new = cases.reveal(going, shown, values)
        arrivals[going] = np.where(is_new, len(steps), arrivals[going])
        decisions = model.decide_batch(cases.take(going))
        # The network has seen these rows, so their chances flatter it. Its own count as much.
        own = decisions.by_policy.probabilities
        ending = tariff.endings[tariff.cheapest_ending(own)]
        risk = (ending * (own + chances[rows[going]]) / 2).sum(axis=1)
        cost = (cases.spent[going] + risk) * training.weights[rows[going]]
        steps.append((needed[going], cost - costs[going]))
        costs[going] = cost
        needed[going] = np.maximum(needed[going], eagerness * _price_over_saving(decisions))
        order = decisions.order & ~tariff.is_defining  # running that test is one of the endings
        cases.buy(going, order, tariff.bill(order, decisions.offer.fees_due))
        goes_on = order.any(axis=1)
        going, shown = going[goes_on], order[goes_on] @ tariff.yielding > 0
    return Paths(rows, arrivals, *map(np.concatenate, zip(*steps, strict=True)))


def _price_over_saving(decisions: BatchDecisions) -> Floats:
    """Find that (n,) ratio for each order, or 0 where the order does not hang on eagerness."""
    if not isinstance(decisions.by_policy, GreedyDecisions):
        return np.zeros(len(decisions.order))
    ranking = decisions.by_policy.ranking
    is_chosen = ranking.best & decisions.by_policy.order
    is_chosen &= (decisions.decided_by == DecidedBy.POLICY)[:, None]
    ratios: Floats = (is_chosen * ranking.prices / (ranking.savings + 1e-12)).sum(axis=1)
    return ratios
