"""Training rows in bins, and what each attribute tells about the label, alone and in pairs."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri, xlogy

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.policies.auto import constants
from probewise.policies.auto.mixture.bins import Bins
from probewise.policies.fitting.selection import Testing
from probewise.terms.problem import Problem


class BinnedRows:
    def __init__(
        self, problem: Problem, cuts: Floats, values: Floats, labels: Indices, testing: Testing
    ) -> None:
        self.cuts = cuts
        self.bins, self.labels, self.label_count = Bins(cuts), labels, len(problem.labels)
        self.ordered: Flags = testing.weights > 0
        self.strata, self.drivers = testing.strata, testing.drivers
        self.is_selective = not self.ordered.all()
        self.present: Flags = ~np.isnan(values)
        self.columns = self.bins.columns_of(values)  # (n, A), where present
        self.hits = self._in_bins(np.ones(values.shape))  # (n, J) which bins each row is in
        self.seen_counts: Floats = self._by_label(self.hits)  # (C, J)
        self.untested_counts = self._untested(testing.weights)
        # As many as were seen, but spread as if every row had been tested.
        counts = self.seen_counts
        if self.is_selective:
            spread = self.bins.shares(self._by_label(self._in_bins(testing.weights)) + 1e-9)
            counts = spread * self.bins.totals(counts)[:, self.bins.owner]
        self.counts: Floats = counts  # (C, J)
        self.shares = self.bins.shares(self.counts.sum(axis=0) + 0.25)
        self._trust = _trust(testing.weights)
        self.is_category: Flags = np.array(
            [a.kind == "category" for a in problem.attributes.values()]
        )

    def _untested(self, weights: Floats) -> Floats:
        """Estimate the (C, J) counts of the untested rows.

        They are spread as those rows would have been, and are as many as bear that out.
        """
        if not self.is_selective:
            return np.zeros_like(self.seen_counts)
        extra = np.maximum(weights - 1, 0)
        to_effective = self._by_label(extra) / (self._by_label(extra**2) + 1e-9)
        return self._by_label(self._in_bins(extra)) * to_effective[:, self.bins.owner]

    def _in_bins(self, amounts: Floats) -> Any:
        return _in_bins(self.bins, self.columns, self.present, amounts)

    def _by_label(self, amounts: Any) -> Floats:
        sums: Floats = np.eye(self.label_count)[self.labels].T @ amounts
        return sums

    @property
    def unobtainable(self) -> Floats:
        """The (A,) share of the orders of each attribute that gave no value."""
        failing: Floats = 1 - self.present.sum(axis=0) / np.maximum(self.ordered.sum(axis=0), 1)
        return failing

    def smoother(self, places: Callable[[Floats], Floats], width: float, tie_ratio: float) -> Any:
        """Build the sparse (J, J) matrix that spreads each count of a number to nearby bins.

        `places` takes an attribute's shares, and says where its bins lie. A bin that is more than
        `tie_ratio` times as heavy as another holds a tie, and spreads less to that one.
        """
        blocks = []
        for attribute, is_category in enumerate(self.is_category):
            shares = self.shares[self.bins.span(attribute)]
            place = places(shares)
            near = np.exp(-(((place[:, None] - place) / width) ** 2) / 2)
            near *= np.minimum(1, tie_ratio * shares / shares[:, None])
            blocks.append(np.eye(len(shares)) if is_category else near / near.sum(axis=1)[:, None])
        return sparse.block_diag(blocks, format="csr")

    @cached_property
    def well_tested(self) -> Flags:
        return well_tested(self.ordered)

    @cached_property
    def normal_scores(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Each bin as a slice of a standard normal: lower and upper edge, mean, mean square."""
        upper = self.bins.running(self.shares)
        low, high = (ndtri(edge.clip(1e-12, 1 - 1e-12)) for edge in (upper - self.shares, upper))
        at_low, at_high = (np.exp(-(edge**2) / 2) / np.sqrt(2 * np.pi) for edge in (low, high))
        mean = (at_low - at_high) / self.shares
        square = np.maximum(1 + (low * at_low - high * at_high) / self.shares, mean**2)
        return low, high, mean, square

    @cached_property
    def alone(self) -> Floats:
        """The (A,) mutual information with the label, less what chance would give."""
        bins = self.bins
        rows = np.bincount(self.labels, minlength=self.label_count)[:, None]
        scale = rows / np.maximum(self._by_label(self.ordered), 1)  # (C, A) 1 if all were tested
        counts = self.counts * scale[:, bins.owner]
        gain = bins.totals(_entropy_terms(counts)) - _entropy_terms(bins.totals(counts))
        noise = 1 + ((1 - rows / rows.sum()) * (scale - 1)).sum(axis=0) / (self.label_count - 1)
        chance = (bins.sizes - 1) * (self.label_count - 1) / 2 * noise
        information: Floats = np.maximum(gain - chance, 0) / len(self.labels)
        return information

    @cached_property
    def pair_information(self) -> Floats:
        """The (A, A) information that a pair adds to its attributes' own, if beyond chance."""
        count = len(self.alone)
        chosen = np.sort(np.argsort(-self.alone, kind="stable")[: constants.PAIR_ATTRIBUTES])
        rows = np.flatnonzero(self.well_tested)  # a pair and its parts need the same rows
        cells, labels = np.ix_(rows, chosen), self.labels[rows]
        groups = self.bins.coarse(self.shares, constants.PAIR_GROUPS)[self.columns[cells]]
        hot = (groups[..., None] == np.arange(constants.PAIR_GROUPS)) & self.present[cells][
            ..., None
        ]
        hot = hot.reshape(len(hot), -1).astype(np.float32)
        pairs = np.stack([hot[labels == c].T @ hot[labels == c] for c in range(self.label_count)])
        pairs = pairs.reshape(
            -1, len(chosen), constants.PAIR_GROUPS, len(chosen), constants.PAIR_GROUPS
        ).astype(float)
        gain = _entropy_terms(pairs).sum(axis=(1, 3)) - _entropy_terms(pairs.sum(axis=(2, 4)))
        freedom = (constants.PAIR_GROUPS - 1) ** 2 * (self.label_count - 1)
        chance = freedom / 2 + 3 * np.sqrt(freedom / 2) + 2 * np.log(len(chosen))
        beyond = gain - gain.diagonal() - gain.diagonal()[:, None] - chance
        information = np.zeros((count, count))
        information[np.ix_(chosen, chosen)] = np.maximum(beyond, 0) / len(rows)
        return information

    @property
    def information(self) -> Floats:
        """The (A,) information of each attribute alone, plus that with its best partner."""
        information: Floats = (self.alone + self.pair_information.max(axis=1)) * self._trust
        return information


def hits_of(bins: Bins, values: Floats) -> Any:
    """Return the sparse (n, J) matrix that has a 1 in the bin of each known value."""
    return _in_bins(bins, bins.columns_of(values), ~np.isnan(values), np.ones(values.shape))


def _in_bins(bins: Bins, columns: Indices, present: Flags, amounts: Floats) -> Any:
    cells = amounts[present], columns[present], np.append(0, present.sum(axis=1).cumsum())
    return sparse.csr_array(cells, shape=(len(amounts), len(bins.owner)))


def well_tested(ordered: Flags) -> Flags:
    """Mark the (n,) rows that have about as many tests as the best tested rows."""
    tests = ordered.sum(axis=1)
    is_well_tested: Flags = tests >= constants.WELL_TESTED * np.quantile(
        tests, constants.BEST_TESTED
    )
    return is_well_tested


def _trust(weights: Floats) -> Floats:
    """Return the (A,) trust in each attribute's worth.

    It is 1 for an attribute that every row has, and less the fewer rows bear its worth out.
    """
    effective = weights.sum(axis=0) ** 2 / np.maximum(np.einsum("na,na->a", weights, weights), 1)
    if_all = len(weights) / (len(weights) + constants.DOUBTED_ROWS)
    trust: Floats = effective / (effective + constants.DOUBTED_ROWS) / if_all
    return trust


def _entropy_terms(counts: Floats) -> Floats:
    """Minus the label's entropy in each cell, times its rows. The label is the first axis."""
    total = counts.sum(axis=0)
    terms: Floats = xlogy(counts, counts).sum(axis=0) - xlogy(total, total)
    return terms
