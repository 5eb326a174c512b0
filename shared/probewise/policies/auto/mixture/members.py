"""The two kinds of mixture in the ensemble, each fitted to the rows of one label by a short EM.

Histograms follow any shape, such as a threshold or a spike at zero. Bell curves need fewer rows.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.policies.auto import constants
from probewise.policies.auto.mixture.binned_rows import BinnedRows

_BARRED = -1e4  # a log chance; finite, so that a stratum without a component can join any
_LEAST_LOG = -60


class Background(NamedTuple):
    """The broader counts, (J,) or (k, J), toward which components are pulled."""

    of_label: Floats
    of_all: Floats


class Member(NamedTuple):
    """One mixture of k components."""

    chances: Floats  # (k, J) of each bin
    weights: Floats  # (k,)
    values_seen: Floats  # (k, A) the rows of each component that have each attribute


class Family(ABC):
    def __init__(self, binned: BinnedRows) -> None:
        self._binned, self._bins = binned, binned.bins

    def fit(self, label: int, rows: Indices, size: int, heeded: Flags) -> Member:
        """Fit a mixture whose components start at the first `size` of `rows`.

        The last round takes all the rows of the label.

        Rows are grouped by the attributes in `heeded` only, so that the components are spent on
        what is likely to be bought. The others are then estimated within each group. A row counts
        by the values that it has, which is sound if the rest are missing at random.
        """
        binned = self._binned
        counts, members = binned.hits[rows[:size]].toarray(), np.ones(size)
        # Stopping early keeps a small table from being learned by heart.
        rounds = int(np.clip(len(rows) // constants.ROWS_PER_EM_ROUND, *constants.EM_ROUNDS))
        everyone = np.flatnonzero(binned.labels == label)
        for part, repeats in ((rows[: constants.ROWS_IN_EARLY_ROUNDS], rounds - 1), (everyone, 1)):
            hits = binned.hits[part]
            # Within a stratum, testing was left to chance, so its tested rows are typical of it.
            is_alike = binned.strata[part, None] == binned.strata[rows[:size]]
            barred = np.where(is_alike, 0, _BARRED)
            for _ in range(repeats):
                chances = self._chances(counts, self._background(counts, members, label))
                fit = np.log(chances) * heeded[self._bins.owner]
                belonging = _shares(hits @ fit.T + np.log(members) + barred)  # (2)
                counts, members = belonging.T @ hits, belonging.sum(axis=0) + 0.1
        chances = self._chances(counts, self._background(counts, members, label))
        return Member(chances, members / members.sum(), self._bins.totals(counts))

    def _background(self, counts: Floats, members: Floats, label: int) -> Background:
        """Choose the counts toward which the components are pulled.

        A component whose rows were seldom tested is pulled toward the untested rows.
        """
        binned = self._binned
        seen, untested = binned.seen_counts, binned.untested_counts
        if not binned.is_selective:
            return Background(seen[label], seen.sum(axis=0))
        lacking = (1 - self._bins.totals(counts) / members[:, None]).clip(0, 1)
        return Background(
            self._blend(seen[label], untested[label], lacking),
            self._blend(seen.sum(axis=0), untested.sum(axis=0), lacking),
        )

    def _blend(self, one: Floats, other: Floats, share: Floats) -> Floats:
        """(k, J) counts whose spread and total are both (k, A) `share` of the way to `other`'s."""
        bins = self._bins
        share = share * (bins.totals(other) > 0)
        total = (1 - share) * bins.totals(one) + share * bins.totals(other)
        start, end = bins.shares(one + 1e-9), bins.shares(other + 1e-9)
        blended: Floats = (start + share[:, bins.owner] * (end - start)) * total[:, bins.owner]
        return blended

    @abstractmethod
    def _chances(self, counts: Floats, background: Background) -> Floats:
        """(k, J) each component's chance of each bin, from its rows' counts."""

    def _shrunk(self, counts: Floats, of_label: Floats, of_all: Floats) -> Floats:
        """Shrink the counts toward those of the label and of all rows, by Equation 4."""
        broad = self._bins.shares(of_label + constants.LABEL_TO_ALL * of_all)
        return self._bins.shares(counts + constants.COMPONENT_TO_LABEL * broad)


def _shares(logs: Floats) -> Floats:
    """Turn (n, k) logs into shares. The floor avoids underflow, which is many times slower."""
    odds = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), _LEAST_LOG))
    shares: Floats = odds / odds.sum(axis=1, keepdims=True)
    return shares


class Histograms(Family):
    def _chances(self, counts: Floats, background: Background) -> Floats:
        of_label, of_all = (each @ self._smoother for each in background)
        return self._shrunk(counts @ self._smoother, of_label, self._bins.shares(of_all + 1e-3))

    @cached_property
    def _smoother(self) -> Any:
        def places(shares: Floats) -> Floats:
            by_rank = constants.BINS_BY_RANK * (shares.cumsum() - shares / 2)
            return np.asarray((by_rank + np.arange(len(shares))) / 2)

        narrowing = (
            constants.BANDWIDTH_ROWS / len(self._binned.labels)
        ) ** constants.BANDWIDTH_POWER
        return self._binned.smoother(places, constants.BANDWIDTH * narrowing, tie_ratio=1)


class BellCurves(Family):
    """A family in which numbers are normal on the scale of their ranks. Categories are counted."""

    def _chances(self, counts: Floats, background: Background) -> Floats:
        binned, owner = self._binned, self._bins.owner
        low, high, _, _ = binned.normal_scores
        mean, variance = self._moments(counts, background.of_label)
        centre, spread = mean[:, owner], np.sqrt(variance)[:, owner]
        bell = ndtr((high - centre) / spread) - ndtr((low - centre) / spread)
        bell = self._bins.shares(bell + 1e-4 * binned.shares)
        counted = self._shrunk(
            counts, background.of_label, self._bins.shares(background.of_all + 0.25)
        )
        return np.where(binned.is_category[owner] | (self._bins.sizes[owner] <= 2), counted, bell)

    def _moments(self, counts: Floats, of_label: Floats) -> tuple[Floats, Floats]:
        """(k, A) means and variances."""
        rows, total, squares = self._sums(of_label)
        label_mean = total / (rows + constants.LABEL_MEAN_TO_ALL)
        scatter = squares - 2 * label_mean * total + rows * label_mean**2
        label_variance = (scatter + constants.LABEL_VARIANCE_TO_ALL) / (
            rows + constants.LABEL_VARIANCE_TO_ALL
        )
        rows, total, squares = self._sums(counts)
        mean = (total + constants.MEAN_TO_LABEL * label_mean) / (rows + constants.MEAN_TO_LABEL)
        scatter = squares - 2 * mean * total + rows * mean**2
        made_up = constants.WITHIN_TO_LABEL
        within = (scatter.sum(axis=0) + made_up * label_variance) / (rows.sum(axis=0) + made_up)
        pool = label_variance + constants.POOLED_WITHIN * (within - label_variance)
        variance = (scatter + constants.VARIANCE_TO_POOL * pool) / (
            rows + constants.VARIANCE_TO_POOL
        )
        return mean, variance + constants.LEAST_VARIANCE

    def _sums(self, counts: Floats) -> tuple[Floats, Floats, Floats]:
        _, _, mean, square = self._binned.normal_scores
        totals = self._bins.totals
        return totals(counts), totals(counts * mean), totals(counts * square)
