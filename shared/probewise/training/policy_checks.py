"""Checks what a policy has fitted, so that a user's own policy fails in training and not later."""

from collections.abc import Mapping

import numpy as np

from probewise.deciding.arrays import Arrays
from probewise.deciding.batch import Batch
from probewise.deciding.model import Model
from probewise.deciding.protocol import Policy
from probewise.deciding.training_set import Training
from probewise.errors import InputError
from probewise.wording import quoted


def checked_arrays(policy: Policy, training: Training) -> Arrays:
    """Fit the policy, and refuse anything that a model file could not hold."""
    fitted = policy.fit(training)
    if not isinstance(fitted, Mapping):
        raise InputError(f"{type(policy).__name__}.fit must return a dict of arrays")
    arrays = {name: np.asarray(array) for name, array in fitted.items()}
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf":
            raise InputError(
                f"{type(policy).__name__}.fit returned {quoted(name)}, which is not an array of "
                "numbers or booleans; a model holds data only"
            )
    return arrays


def check_decisions(model: Model) -> None:
    """Refuse decisions of the wrong shape, which NumPy might stretch to fit without a word."""
    size, problem = 2, model.problem
    decisions = model.believe(Batch.blank(problem, size))
    for name, kinds, what, shape in (
        ("order", "b", "booleans", (size, len(problem.tests))),
        ("label", "iu", "positions in problem.labels", (size,)),
        ("probabilities", "f", "floats", (size, len(problem.labels))),
    ):
        array = getattr(decisions, name, None)
        if not (
            isinstance(array, np.ndarray) and array.dtype.kind in kinds and array.shape == shape
        ):
            raise InputError(
                f"the policy {quoted(model.policy)} must decide with PolicyDecisions whose {name} "
                f"is an array of {what}, of shape {shape} for {size} cases"
            )
