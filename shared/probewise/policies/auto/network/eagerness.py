"""Makes the planner more eager on a table whose tests pay only together.

One result of a rule with three conditions tells little, so its gain understates what starting on
that rule would save. Working up some rows both ways shows whether the table is like that.
"""

from collections.abc import Callable

import numpy as np

from probewise.deciding.arrays import Arrays, Floats
from probewise.deciding.model import Model
from probewise.deciding.simulation import simulate
from probewise.deciding.training_set import Training
from probewise.policies.auto import constants
from probewise.policies.auto.network.masks import without_rounds


def with_cheaper_stopping(
    arrays: Arrays, as_model: Callable[[Arrays], Model], training: Training, chances: Floats
) -> Arrays:
    """Take the eager stopping rule if it is clearly cheaper by the rows' (n, C) `chances`.

    The network has seen these rows, which flatters testing. So few rows are not trusted to tell.
    """
    if len(chances) < constants.ROWS_TO_TRY_EAGERNESS:
        return arrays
    rows = np.random.default_rng(training.seed).permutation(len(chances))[: constants.TRIAL_ROWS]
    some, eager = training.take(rows), {**arrays, "stopping": np.array(constants.EAGER_STOPPING)}
    usual_costs, eager_costs = (_costs(as_model(a), some, chances[rows]) for a in (arrays, eager))
    savings = (usual_costs - eager_costs) * training.weights[rows]
    is_clear = savings.mean() > 2 * savings.std() / np.sqrt(len(rows))
    return eager if is_clear else arrays


def _costs(model: Model, training: Training, chances: Floats) -> Floats:
    """Find each row's spend and expected error. A defining test's result is never wrong."""
    tariff, run = model.tariff, simulate(without_rounds(model), training.values, training.labels)
    errors = np.where(run.referred, run.error_cost, tariff.risk(chances, run.best_guess))
    is_measured = run.round_ordered[:, tariff.is_defining].any(axis=1)
    costs: Floats = run.spend + np.where(is_measured, 0, errors)
    return costs
