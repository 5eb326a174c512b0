"""Seeded splits of training rows that keep every label on the training side, however rare."""

import numpy as np

from probewise.deciding.arrays import Flags, Floats, Indices


def stratified_folds(labels: Indices, count: int, seed: int) -> list[tuple[Indices, Indices]]:
    """Split the rows into stratified folds, and return (training rows, held-out rows) for each.

    scikit-learn's splitter refuses tables in which all labels are rarer than `count`. Here a label
    of a single row is both trained on and held out, so that every row gets a score.
    """
    order = _shuffled_by_label(labels, seed)
    fold = np.empty(len(labels), np.intp)
    fold[order] = np.arange(len(labels)) % count
    alone = np.bincount(labels)[labels] == 1
    return [
        (np.flatnonzero((fold != held) | alone), np.flatnonzero(fold == held))
        for held in range(min(count, len(labels)))
    ]


def stratified_sample(labels: Indices, most: int, seed: int) -> Indices:
    """Draw about `most` rows with the labels in proportion.

    Each label gets at least five rows, if it has them.
    """
    counts = np.bincount(labels)
    quota = np.maximum(np.ceil(counts * most / len(labels)), 5)
    order = _shuffled_by_label(labels, seed)
    rank = np.arange(len(labels)) - (np.cumsum(counts) - counts)[labels[order]]
    return np.sort(order[rank < quota[labels[order]]])


def holding_order(
    labels: Indices, seed: int, times: Floats | None, groups: Indices | None, fit_only: Flags
) -> Floats:
    """Give each of n cases its place in the queue for being held out. The lowest go first."""
    rng = np.random.default_rng(seed)
    if times is not None:
        return -times  # cases of one moment stay together
    if groups is not None:
        return rng.permutation(groups.max() + 1)[groups].astype(float)
    place = np.empty(len(labels))
    for label in np.unique(labels):
        rows = rng.permutation(np.flatnonzero((labels == label) & ~fit_only))
        place[rows] = (np.arange(len(rows)) + 0.5) / max(len(rows), 1)
    return place


def _shuffled_by_label(labels: Indices, seed: int) -> Indices:
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    return shuffled[labels[shuffled].argsort(kind="stable")]
