"""The setting that tunes a policy to a maximum miss rate: what it adds to the cost of each miss.

The cheapest policy under a label's maximum miss rate is the cheapest policy at some higher cost of
such a miss; the surcharge is that constraint's Lagrange multiplier. It steers decisions, and is
never counted as a cost.
"""

from decimal import Decimal

import numpy as np

from probewise.deciding.arrays import Floats, Indices
from probewise.deciding.protocol import PolicyDecisions
from probewise.deciding.tariff import Tariff
from probewise.terms.money import PLACES
from probewise.terms.problem import Problem

SURCHARGES = "miss_surcharges"
"""The name of the (labels,) array in a model that has one."""
WITHHELD = "withheld_tests"
"""The name of the (T,) flags of the tests that a tuned policy may not choose, if there are any."""
_LEAST_COST = 1 / 64  # of the dearest error: where tuning starts if a miss is said to cost less


def with_surcharges(problem: Problem, surcharges: Floats) -> Problem:
    """Return the problem as the policy is to see it, with surcharges on its error costs."""
    costs = {
        true: {
            given: problem.error_cost(true, given) + round(Decimal(extra), PLACES) * (given != true)
            for given in problem.labels
        }
        for true, extra in zip(problem.labels, surcharges.tolist(), strict=True)
    }
    return problem.model_copy(update={"error_costs": costs})


def cautious_labels(by_policy: PolicyDecisions, tariff: Tariff, surcharges: Floats) -> Indices:
    """Return the policy's labels, overruled where a label with a surcharge is the cheapest.

    Some policies label by a score that ignores costs, so their probabilities decide this.
    """
    cheapest = tariff.cheapest_label(by_policy.probabilities)
    return np.where(surcharges[cheapest] > 0, cheapest, by_policy.label)


def first_costs(loss: Floats) -> Floats:
    """Return the (labels,) costs of a miss from which tuning starts. None of them is 0."""
    stated = loss.max(axis=1)
    costs: Floats = np.maximum(stated, _LEAST_COST * stated.max() or 1)
    return costs
