"""Trains policies on one table of past cases, sharing the work that they have in common."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from probewise.deciding.arrays import Arrays
from probewise.deciding.batch import Batch
from probewise.deciding.model import Model
from probewise.deciding.protocol import Policy
from probewise.deciding.training_set import Training
from probewise.errors import InputError
from probewise.policies.auto.mixture.completion import donor_rows
from probewise.policies.auto.mixture.ensemble import fit_mixture
from probewise.policies.fitting.probing import pieced_together
from probewise.progress import Progress, between, unreported
from probewise.terms.problem import Problem
from probewise.training.domain import fit_domain, with_strays_clipped
from probewise.training.past_table import PastTable
from probewise.training.profile import fit_profile
from probewise.wording import quoted


class Trainer:
    def __init__(self, table: PastTable, source: Any, seed: int) -> None:
        self._progress: Progress = unreported
        as_given = Training(
            problem=table.problem,
            values=table.values,
            labels=table.labels,
            seed=seed,
            source=source,
            progress=lambda share: self._progress(share),
            not_ordered=table.not_ordered if table.not_ordered.any() else None,
        )
        self._domain = fit_domain(as_given)
        self._as_it_is = with_strays_clipped(as_given, self._domain)

    def train(self, policy: Policy, progress: Progress, as_if: Problem | None = None) -> Model:
        """The policy is fitted to the costs of `as_if`, if there is one."""
        training = self._as_it_is
        if training.not_ordered is not None and not policy.learns_from_blanks:
            self._progress, progress = between(progress, 0, 0.3), between(progress, 0.3, 1)
            training = self._completed
        self._progress = progress
        arrays = _checked_arrays(policy, replace(training, problem=as_if) if as_if else training)
        model = Model(training.problem, type(policy), {**arrays, **self._domain.arrays})
        _check_decisions(model)
        return model

    def profile(self, model: Model, rows: int, progress: Progress) -> Arrays:
        """Live cases get the tests that they need, so this works up completed ones.

        On a line, few units lack a test that applies to them, and they are taken as they are.
        """
        self._progress = unreported
        training = self._as_it_is if model.problem.has_spec_limits else self._completed
        return fit_profile(model, training, rows, progress)

    @cached_property
    def _completed(self) -> Training:
        """With each cell that was not ordered drawn from the joint model, given the row's label.

        This is for learning only. A score on such cells would give the label away.
        """
        training = self._as_it_is
        if training.not_ordered is None:
            return training
        picks = donor_rows(fit_mixture(training), training)
        return replace(
            training,
            values=np.take_along_axis(training.values, picks, axis=0),
            source=pieced_together(training.source, picks),
            not_ordered=None,
        )


def _checked_arrays(policy: Policy, training: Training) -> Arrays:
    """So that a user's own policy fails here, and not when its model is saved."""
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


def _check_decisions(model: Model) -> None:
    """NumPy would stretch some wrong shapes to fit, without a word."""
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
