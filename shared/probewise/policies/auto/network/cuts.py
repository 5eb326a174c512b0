"""Finer bins for the network: more of them in the tails, and a cut at each sharp threshold."""

import numpy as np
from scipy.stats import entropy, rankdata

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.training_set import Training
from probewise.policies.auto import constants
from probewise.policies.auto.mixture.binned_rows import hits_of
from probewise.policies.auto.mixture.bins import Bins, cuts_at_shares, padded, threshold_tree


def fit_fine_cuts(training: Training, is_kept: Flags) -> tuple[Floats, list[Indices]]:
    """Find (A, B - 1) cuts as in `Bins`, and for each attribute which of its cuts are sharp.

    An attribute that is not kept gets a single bin, and so tells nothing.
    """
    shares, sharp, each, thresholds = _shares(training), _sharp_thresholds(training), [], []
    for at, attribute in enumerate(training.problem.attributes.values()):
        column = training.values[:, at]
        present = ~np.isnan(column)
        cuts: Floats = np.arange(0.5, len(attribute.categories) - 1)
        found = np.zeros(0)
        if not is_kept[at]:
            cuts = np.zeros(0)
        elif attribute.kind == "number":
            distinct, ranks = np.unique(column[present], return_inverse=True)
            cuts = distinct[1:] / 2 + distinct[:-1] / 2
            above = distinct.searchsorted(sharp[at], side="right")
            found = cuts[np.unique(above[(above > 0) & (above < len(distinct))]) - 1]
            if len(cuts) > len(shares):
                cuts = np.union1d(cuts[cuts_at_shares(ranks, np.ones(len(ranks)), shares)], found)
        each.append(cuts)
        thresholds.append(cuts.searchsorted(found))
    return padded(each), thresholds


def sharp_edges(bins: Bins, training: Training) -> Indices:
    """List the bins at which the labels change sharply, as they do at a spec limit.

    A planner that merged such a bin with the one before it would not see what the test can settle.
    """
    labels = np.eye(len(training.counts))[training.labels]
    counts = hits_of(bins, training.values).T @ labels + 1e-9
    before, after = counts[:-1], counts[1:]

    def bits(counts: Floats) -> Floats:
        return np.asarray(counts.sum(axis=1) * entropy(counts, base=2, axis=1))

    jumps = np.abs(np.diff(counts / counts.sum(axis=1, keepdims=True), axis=0)).max(axis=1)
    is_clear = bits(before + after) - bits(before) - bits(after) > constants.THRESHOLD_TREE_EVIDENCE
    return 1 + np.flatnonzero((jumps > constants.SHARP_JUMP) & is_clear)


def _shares(training: Training) -> Floats:
    """Choose the shares at which to cut.

    They lie half-way between even steps and a cosine's, with one more cut far out in each tail.
    """
    numbers = sum(each.kind == "number" for each in training.problem.attributes.values())
    affordable = min(
        constants.ALL_QUANTILES / max(numbers, 1),
        len(training.labels) / constants.ROWS_PER_QUANTILE,
    )
    count = int(np.clip(affordable, *constants.FINE_QUANTILES))
    even = np.arange(1, count) / count
    shares = (even + (1 - np.cos(np.pi * even)) / 2) / 2
    return np.concatenate([shares[:1] / 3, shares, 1 - shares[:1] / 3])


def _sharp_thresholds(training: Training) -> list[Floats]:
    """For each attribute, the last value below each of its best splits in one tree on them all.

    Such a tree also finds a threshold that matters only beyond other thresholds.
    """
    step = len(training.labels) // constants.ROWS_FOR_TREES + 1
    values, labels = training.values[::step], training.labels[::step]
    # Ranks fit into the tree's single precision, whatever the values.
    ranks = np.nan_to_num(rankdata(values, axis=0, nan_policy="omit"), nan=0)
    ranks = np.where(ranks > 0, ranks, (ranks > 0).sum(axis=0) / 2)
    nodes = threshold_tree(
        ranks, labels, constants.THRESHOLD_TREE_LEAVES, constants.THRESHOLD_TREE_EVIDENCE
    )
    splits, bits = np.flatnonzero(nodes.feature >= 0), nodes.n_node_samples * nodes.impurity
    gains = bits[splits] - bits[nodes.children_left[splits]] - bits[nodes.children_right[splits]]
    splits = splits[np.argsort(-gains, kind="stable")]
    thresholds = []
    for at in range(values.shape[1]):
        best = nodes.threshold[splits[nodes.feature[splits] == at][: constants.MOST_THRESHOLDS]]
        below = np.where(ranks[:, at] <= best[:, None], values[:, at], np.nan)
        thresholds.append(np.fmax.reduce(below, axis=1, initial=-np.inf))
    return thresholds
