"""Mixture components, and how their chances are estimated from few rows (Equation 9)."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, softmax

from probewise.deciding.arrays import Floats, Indices
from probewise.policies.auto import constants
from probewise.policies.auto.mixture.binned_rows import BinnedRows


class Components(NamedTuple):
    """K components that form one mixture, sorted by label."""

    chances: Floats  # (K, J) of each bin
    weights: Floats  # (K,)
    labels: Indices  # (K,)


def joined(parts: Sequence[Components]) -> Components:
    chances, weights, labels = map(np.concatenate, zip(*parts, strict=True))
    by_label = labels.argsort(kind="stable")
    return Components(chances[by_label], weights[by_label] / weights.sum(), labels[by_label])


class Shrinkage:
    """The pull of a component's counts toward a background.

    Most attributes say nothing about most components, and their counts are then only noise.
    """

    def __init__(self, binned: BinnedRows, bandwidth: float, strengths: Sequence[float]) -> None:
        self._binned, self._bandwidth, self._strengths = binned, bandwidth, strengths

    def chances(self, counts: Floats, background: Floats) -> Floats:
        """Turn (k, J) counts into chances, pulled toward `background`.

        The pull is as strong as is likeliest for each attribute.
        """
        bins = self._binned.bins
        rows = bins.totals(counts)
        likelihoods = [
            gammaln(strength)
            - gammaln(rows + strength)
            + bins.totals(gammaln(counts + strength * background) - gammaln(strength * background))
            for strength in self._strengths
        ]
        if_no_different = bins.totals(counts * np.log(background)) + constants.ODDS_OF_NO_DIFFERENCE
        posterior = softmax([*likelihoods, if_no_different], axis=0)[:-1]
        per_row = (posterior / (rows + np.reshape(self._strengths, (-1, 1, 1)))).sum(axis=0)
        rest = np.maximum(1 - per_row * rows, 1e-6)
        own: Floats = self.smoothed(counts) * per_row[:, bins.owner]
        own += background * rest[:, bins.owner]
        return own

    def smoothed(self, counts: Floats) -> Floats:
        smoothed: Floats = counts @ self._smoother
        return smoothed

    @cached_property
    def _smoother(self) -> Any:
        def places(shares: Floats) -> Floats:
            by_rank = shares.cumsum() - shares / 2
            return np.asarray((by_rank + np.arange(len(shares)) / len(shares)) / 2)

        return self._binned.smoother(places, self._bandwidth, constants.TIE_RATIO)


def label_chances(binned: BinnedRows) -> Floats:
    """Estimate the (C, J) chance of each bin within each label."""
    shrinkage = Shrinkage(binned, constants.LABEL_BANDWIDTH, constants.LABEL_STRENGTHS)
    return shrinkage.chances(binned.seen_counts, binned.shares[None])
