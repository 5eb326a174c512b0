"""Clusters each label's rows by all their attributes, with EM.

This finds a gate, an attribute that tells which others matter: each of its values gets a cluster.
"""

import numpy as np

from probewise.deciding.arrays import Floats, Indices
from probewise.policies.auto import constants
from probewise.policies.auto.blend.components import Components, Shrinkage, joined, label_chances
from probewise.policies.auto.mixture.binned_rows import BinnedRows
from probewise.policies.fitting.platt import softmax
from probewise.progress import Progress


def fit_clusters(binned: BinnedRows, rng: np.random.Generator, progress: Progress) -> Components:
    """Fit several clusterings of each label, from coarse to fine, and pool them."""
    shrinkage = Shrinkage(binned, constants.CLUSTER_BANDWIDTH, constants.CLUSTER_STRENGTHS)
    roots, parts = np.sqrt(np.bincount(binned.labels)), []
    most = np.minimum(roots, constants.MOST_CLUSTERS * roots / roots.sum())
    for label, background in enumerate(label_chances(binned)):
        rows = np.flatnonzero(binned.labels == label)
        for share in constants.CLUSTERING_SIZES:
            size = max(round(share * min(most[label], constants.MOST_CLUSTERS_OF_A_LABEL)), 1)
            counts, members = _em(binned, shrinkage, background[None], rng.permutation(rows), size)
            chances = shrinkage.chances(counts, background[None])
            parts.append(Components(chances, members, np.full(len(members), label)))
        progress((label + 1) / len(roots))
    return joined(parts)


def _em(
    binned: BinnedRows, shrinkage: Shrinkage, background: Floats, rows: Indices, size: int
) -> tuple[Floats, Floats]:
    """Fit clusters by EM, and return their (k, J) counts and their (k,) numbers of rows.

    They start at the first `size` of `rows`.
    """
    # Dense and in single precision, the early rounds run several times as fast.
    early = binned.hits[rows[: constants.ROWS_IN_EARLY_CLUSTERING]].astype(np.float32).toarray()
    counts, members = early[:size].astype(float), np.ones(size)
    for number, pull in enumerate(constants.CLUSTER_PULLS, start=1):
        hits = binned.hits[rows] if number == len(constants.CLUSTER_PULLS) else early
        if pull is None:
            chances = shrinkage.chances(counts, background)
        else:  # shrinking by likelihood would erase a cluster of a few rows before it could grow
            chances = binned.bins.shares(shrinkage.smoothed(counts) + pull * background)
        belonging = softmax(hits @ np.log(chances.T, dtype=hits.dtype) + np.log(members))  # (2)
        belonging = np.where(belonging > 1e-8, belonging, 0).astype(hits.dtype)
        counts, members = (belonging.T @ hits).astype(float), belonging.sum(axis=0) + 0.01
    is_used = members > 0.5
    return counts[is_used], members[is_used].astype(float)
