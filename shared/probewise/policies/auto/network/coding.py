"""Turns rows into the numbers that the network and the blend learn from."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from probewise.deciding.arrays import Flags, Floats, Indices, Singles
from probewise.deciding.batch import chunks
from probewise.deciding.training_set import Training
from probewise.policies.auto import constants
from probewise.policies.auto.mixture.binned_rows import BinnedRows
from probewise.policies.auto.network.cuts import fit_fine_cuts
from probewise.policies.fitting.selection import Testing


class Coding:
    """J fine bins, and F features of each. Cases are given as the (n, A) columns of their bins.

    An unknown value is in column J, which has zero in every feature.
    """

    def __init__(self, training: Training, is_kept: Flags) -> None:
        """Code the attributes in `is_kept`. `training` has no cell that was not ordered."""
        values, testing = training.values, Testing.complete(*training.values.shape)
        self.cuts, thresholds = fit_fine_cuts(training, is_kept)
        binned = BinnedRows(training.problem, self.cuts, values, training.labels, testing)
        self.bins, self.is_category = binned.bins, binned.is_category
        self.unknown = len(self.bins.owner)
        levels = [_levels(binned, *each) for each in enumerate(values.T)]
        # The (J + 1,) place of each bin on a scale on which its attribute is about normal.
        self.levels: Floats = np.concatenate([*levels, [0]])
        blocks = [self._block(binned, *each) for each in enumerate(thresholds)]
        self.owner: Indices = np.arange(len(blocks)).repeat([b.shape[1] for b in blocks])  # (F,)
        blocks.append(np.zeros((1, 0)))  # for the unknown
        self.matrix: Singles = block_diag(*(each.astype(np.float32) for each in blocks))

    def columns(self, values: Floats) -> Indices:
        return np.where(np.isnan(values), self.unknown, self.bins.columns_of(values))

    def features(self, columns: Indices) -> Singles:
        size = len(self.owner)
        features = np.empty((len(columns), size), np.float32)
        for rows in chunks(len(columns)):
            features[rows] = self.matrix.take(columns[rows, self.owner] * size + np.arange(size))
        return features

    def hits(self, columns: Indices) -> Any:
        """Return the sparse (n, J) matrix that has a 1 in the bin of each known value."""
        starts = np.arange(len(columns) + 1) * columns.shape[1]
        cells = np.ones(columns.size, np.float32), columns.ravel(), starts
        return sparse.csr_array(cells, shape=(len(columns), self.unknown + 1))[:, :-1]

    def _block(self, binned: BinnedRows, attribute: int, thresholds: Indices) -> Floats:
        """Build the features of one attribute's bins. A category has one for each of its values.

        A number has a constant, its level, a step at each sharp threshold, and a few bumps along
        its range.
        """
        span, size = self.bins.span(attribute), self.bins.sizes[attribute]
        if self.is_category[attribute] or size <= constants.MOST_BINS_CODED_APART:
            return np.eye(size) if size > 1 else np.zeros((1, 0))
        steps = (np.arange(size)[:, None] > thresholds).astype(float)
        distances = binned.normal_scores[2][span, None] - constants.BUMP_CENTRES
        return np.column_stack(
            [
                np.full(size, constants.KNOWN_INPUT),
                self.levels[span],
                steps - binned.shares[span] @ steps,
                constants.BUMP_HEIGHT * np.exp(-((distances / constants.BUMP_WIDTH) ** 2)),
            ]
        )


def _levels(binned: BinnedRows, attribute: int, column: Floats) -> Floats:
    """Give each bin of an attribute a level, half by its rank and half by its values."""
    span, size = binned.bins.span(attribute), binned.bins.sizes[attribute]
    if size == 1:
        return np.zeros(1)
    present = binned.present[:, attribute]
    values = column[present] / (np.abs(column[present]).max(initial=0) or 1)  # or squares overflow
    standard = (values - values.mean()) / (values.std() or 1)
    standard = standard.clip(-constants.MOST_DEVIATIONS, constants.MOST_DEVIATIONS)
    in_bin = binned.columns[present, attribute] - span.start
    by_value = np.bincount(in_bin, standard, size) / np.bincount(in_bin, minlength=size).clip(1)
    levels: Floats = (binned.normal_scores[2][span] + by_value) / 2
    return levels
