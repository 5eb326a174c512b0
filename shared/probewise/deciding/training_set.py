"""What a policy learns from, and the form of what it has learned."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from probewise.config.caps import enforce
from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.folds import stratified_sample
from probewise.deciding.tariff import Tariff
from probewise.progress import Progress, unreported
from probewise.terms.problem import Problem

_Kept = TypeVar("_Kept")
_BY_ROW = ("values", "labels", "not_ordered", "times", "groups")


@dataclass(frozen=True)
class Training:
    """Past cases, encoded as in a `Batch`. A NaN is unobtainable unless it is `not_ordered`."""

    problem: Problem
    values: Floats  # (n, A)
    labels: Indices  # (n,) positions in `problem.labels`; each occurs at least once
    seed: int
    source: Any  # the table as the user gave it, for a user's own classifier
    progress: Progress = unreported
    not_ordered: Flags | None = None  # (n, A); None if no cell is
    times: Floats | None = None  # (n,) if the user has named the cases' times
    groups: Indices | None = None  # (n,) the same for cases that belong together

    @cached_property
    def tariff(self) -> Tariff:
        return Tariff(self.problem)

    @cached_property
    def counts(self) -> Indices:
        return np.bincount(self.labels, minlength=len(self.problem.labels))

    @cached_property
    def prior(self) -> Floats:
        return label_shares(self.problem, self.labels)

    @cached_property
    def weights(self) -> Floats:
        return label_weights(self.problem, self.labels)

    def refuse_if_too_wide(self, policy: str) -> None:
        """Refuse a table too wide for a policy whose time or memory grows faster than its width."""
        what = f"attributes for the policy {policy}; with spec limits, the policy limits takes more"
        enforce("max_joint_attributes", self.values.shape[1], what)

    def take(self, rows: Indices) -> "Training":
        """Return these rows, among which every label must occur. `source` stays whole."""
        parts = {name: getattr(self, name) for name in _BY_ROW}
        return replace(self, **{name: a[rows] for name, a in parts.items() if a is not None})

    def sample(self, most: int) -> "Training":
        """Draw about `most` rows at most, with the labels in proportion."""
        return self.take(stratified_sample(self.labels, most, self.seed))

    def reporting_to(self, progress: Progress) -> "Training":
        """Return the same cases with another `progress`. They share what `once` has kept."""
        twin = replace(self, progress=progress)
        vars(twin)["_kept"] = self._kept
        return twin

    def once(self, name: Hashable, fit: Callable[[], _Kept]) -> _Kept:
        """Call `fit`, and keep its result under `name` for other policies on these same cases."""
        if name not in self._kept:
            self._kept[name] = fit()
        return cast(_Kept, self._kept[name])

    @cached_property
    def _kept(self) -> dict[Hashable, object]:
        return {}


def label_shares(problem: Problem, labels: Indices) -> Floats:
    """Return the (C,) shares of the labels.

    A stated prevalence holds, and the other labels share the rest as they do in the table.
    """
    stated = np.array([problem.prevalence.get(name, 0.0) for name in problem.labels])
    rest = np.where(stated > 0, 0, np.bincount(labels, minlength=len(stated)))
    shares: Floats = stated + (1 - stated.sum()) * rest / max(rest.sum(), 1)
    return shares


def label_weights(problem: Problem, labels: Indices) -> Floats:
    """Return (n,) row weights, averaging 1, under which the labels occur as in `label_shares`."""
    counts = np.bincount(labels, minlength=len(problem.labels))
    weights: Floats = (label_shares(problem, labels) / np.maximum(counts, 1) * len(labels))[labels]
    return weights


def varying(values: Floats) -> Flags:
    """Find the (A,) attributes that have more than one value among the (n, A) `values`."""
    varies: Flags = np.fmin.reduce(values, axis=0) < np.fmax.reduce(values, axis=0)
    return varies
