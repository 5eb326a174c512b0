"""What a policy learns from, and the form of what it has learned."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probewise.learn.batch import Floats, Indices
from probewise.learn.problem import Problem
from probewise.learn.tariff import Tariff

Arrays = Mapping[str, NDArray[Any]]
"""All that a trained policy knows. Being arrays only, it is saved and loaded as it is."""

Progress = Callable[[float], None]
"""Told the share of the work that is done."""


@dataclass(frozen=True)
class Training:
    """Past cases, encoded as in a `Batch`."""

    problem: Problem
    values: Floats  # (n, A)
    labels: Indices  # (n,) positions in `problem.labels`; each occurs at least once
    seed: int
    source: Any  # the table as the user gave it, for a user's own classifier
    progress: Progress = lambda share: None

    @cached_property
    def tariff(self) -> Tariff:
        return Tariff(self.problem)

    @cached_property
    def counts(self) -> Indices:
        return np.bincount(self.labels, minlength=len(self.problem.labels))

    @cached_property
    def prior(self) -> Floats:
        """(C,) the stated prevalences; other labels share the rest as they do in the table."""
        stated = np.array([self.problem.prevalence.get(name, 0.0) for name in self.problem.labels])
        rest = np.where(stated > 0, 0, self.counts)
        prior: Floats = stated + (1 - stated.sum()) * rest / max(rest.sum(), 1)
        return prior

    @cached_property
    def weights(self) -> Floats:
        """(n,) row weights, averaging 1, under which the labels occur as in `prior`."""
        weights: Floats = (self.prior / self.counts * len(self.labels))[self.labels]
        return weights
