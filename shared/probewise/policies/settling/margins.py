"""How far a linear classifier's label is from being settled, whatever the unseen values are."""

from functools import reduce

import numpy as np

from probewise.deciding.arrays import Arrays, Flags, Floats
from probewise.deciding.training_set import Training
from probewise.policies.fitting.features import Features
from probewise.policies.fitting.platt import per_label
from probewise.terms.problem import Problem

_OUTCOMES = 32  # per attribute; more distinct values are summarised by quantiles
_EPS = 1e-9
_CELLS_AT_ONCE = 30_000  # cases times outcomes; small enough to stay in the processor's cache


def fit_outcomes(training: Training) -> Arrays:
    """Fit each attribute's training range and distribution: (S, A) outcomes, and their chances."""
    attributes = training.problem.attributes.values()
    size = max(_OUTCOMES, *(len(attribute.categories) for attribute in attributes))
    outcomes = np.full((size + 1, len(attributes)), np.nan)  # the last is "unobtainable"
    chances = np.zeros(outcomes.shape)
    ranges = np.full((2, len(attributes)), np.nan)
    for index, column in enumerate(training.values.T):
        present = column[~np.isnan(column)]
        values, counts = np.unique(present, return_counts=True)
        if len(values) > size:
            values = np.quantile(present, (np.arange(size) + 0.5) / size)
            counts = np.ones(size, np.intp)
        if present.size:
            ranges[:, index] = present.min(), present.max()
            outcomes[: len(values), index] = values
            chances[: len(values), index] = counts / counts.sum() * present.size / column.size
        chances[-1, index] = 1 - present.size / column.size
    return {"outcomes": outcomes, "chances": chances, "ranges": ranges}


class Margins:
    """The margins between labels, which say when a label is settled.

    Label c is settled once the least possible margin of c over every other label d is enough.

    What c still lacks is the sum of those shortfalls, and the missing utility is the product of
    that over all labels. For two labels this is max(0, -low) * max(0, high), with an epsilon on
    the side that loses a tie.
    """

    def __init__(self, arrays: Arrays, problem: Problem) -> None:
        self._features = Features(arrays)
        self._weights, self._bias = per_label(arrays["weights"]), per_label(arrays["bias"])
        self._ranges = arrays["ranges"].copy()
        attributes = list(problem.attributes.values())
        extremes = np.full(
            (max(2, *(len(a.categories) for a in attributes)), len(attributes)), np.nan
        )
        for index, attribute in enumerate(attributes):
            if attribute.categories:
                self._ranges[:, index] = np.nan
                extremes[: len(attribute.categories), index] = range(len(attribute.categories))
            else:
                self._ranges[:, index] = attribute.range or self._ranges[:, index]
                extremes[:2, index] = self._ranges[:, index]
        self._least = self._terms(extremes).min(axis=0)  # (A, C, C)
        self.matters: Flags = self._least.min(axis=(1, 2)) < -1e-12
        possible = arrays["chances"].T > 0  # (A, S), so that each attribute's outcomes are in a run
        rises = (self._terms(arrays["outcomes"]) - self._least).swapaxes(0, 1)[possible]
        self._rises = np.ascontiguousarray(np.moveaxis(rises, 0, -1))  # (C, C, outcomes)
        self._chances = arrays["chances"].T[possible]
        self._first_outcomes = possible.sum(axis=1).cumsum() - possible.sum(axis=1)
        self._loses_tie = np.tri(len(self._bias), k=-1)
        nothing = np.full((1, len(attributes)), np.nan)
        start = self._lows(nothing, np.zeros(nothing.shape, bool))
        whole = all(np.allclose(x, x.round(), rtol=0, atol=_EPS) for x in (start, self._rises))
        self._eps = (1 if whole else _EPS) * self._loses_tie
        self._unit = np.maximum(np.maximum(self._eps - start[0], 0).sum(axis=1), _EPS)

    def outside(self, values: Floats) -> Flags:
        """Find the (n, A) values that lie outside the assumed ranges."""
        outside: Flags = (values < self._ranges[0]) | (values > self._ranges[1])
        return outside & self.matters

    def settled(self, values: Floats, closed: Flags) -> Flags:
        enough = self._lows(values, closed) >= _EPS / 2 * self._loses_tie
        some_label_wins = np.any(enough.all(axis=2), axis=1)
        settled: Flags = some_label_wins | np.all(closed | ~self.matters, axis=1)
        return settled

    def gains(self, values: Floats, closed: Flags) -> Floats:
        """Return the (n, A) expected fall in missing utility.

        It is given as a share of the missing utility with nothing known.
        """
        lacking = self._eps - self._lows(values, closed)
        size = _CELLS_AT_ONCE // len(self._chances) + 1
        falls = [self._expected_fall(lacking[at : at + size]) for at in range(0, len(values), size)]
        gains: Floats = np.maximum(np.concatenate(falls), 0) * ~closed
        return gains

    def _expected_fall(self, lacking: Floats) -> Floats:
        now = np.prod(np.maximum(lacking, 0).sum(axis=2) / self._unit, axis=1)
        after = np.ones((len(lacking), len(self._chances)))
        for label, unit in enumerate(self._unit):
            shortfalls = (
                np.maximum(lacking[:, label, other, None] - self._rises[label, other], 0)
                for other in range(len(self._unit))
                if other != label
            )
            after *= reduce(np.add, shortfalls) / unit
        return np.add.reduceat((now[:, None] - after) * self._chances, self._first_outcomes, axis=1)

    def _terms(self, values: Floats) -> Floats:
        """(n, A, C, C) each attribute's part of each margin."""
        parts = self._features.by_attribute(self._features.of(values)[:, None] * self._weights.T)
        scores = parts.transpose(0, 2, 1)
        return scores[..., :, None] - scores[..., None, :]

    def _lows(self, values: Floats, closed: Flags) -> Floats:
        """(n, C, C) the least margins. An unobtainable value counts as the mean."""
        scores = self._features.of(values) @ self._weights + self._bias
        unseen = np.tensordot(~closed, self._least, axes=1)
        lows: Floats = (scores[:, :, None] - scores[:, None, :] + unseen).round(9)
        return lows
