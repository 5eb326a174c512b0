"""Measures a model's profile on its training table."""

import numpy as np

from probewise.deciding.arrays import Arrays, Floats
from probewise.deciding.model import Model
from probewise.deciding.profile import BINS
from probewise.deciding.simulation import simulate
from probewise.deciding.training_set import Training
from probewise.progress import Progress

_ROWS_WITH_OVERLAPS = 200  # where panels overlap, nearly every row needs a plan of its own
_PULL = 10  # rows' worth of the whole table's spread, for an attribute that is seldom ordered


def fit_profile(model: Model, training: Training, rows: int, progress: Progress) -> Arrays:
    """Record how each attribute's values are spread, in all cases and where it is ordered.

    `rows` is how many cases to work up, to see where each attribute is ordered.
    """
    values = training.values
    edges = np.tile(np.arange(BINS - 1) + 0.5, (values.shape[1], 1))  # for category codes
    for column, attribute in enumerate(training.problem.attributes.values()):
        present = values[~np.isnan(values[:, column]), column]
        if attribute.kind == "number" and present.size:
            edges[column] = np.quantile(present, np.arange(1, BINS) / BINS, method="lower")

    def counts(values: Floats, weights: Floats) -> Floats:
        bins = (values[:, :, None] > edges).sum(axis=2, dtype=np.int8)
        return np.stack([weights @ ((bins == b) & ~np.isnan(values)) for b in range(BINS)], axis=1)

    everyone = counts(values, training.weights) + 1e-9
    everyone /= everyone.sum(axis=1, keepdims=True)
    ordered = _PULL * everyone
    if training.tariff.has_panels and training.problem.has_overlapping_tests:
        rows = min(rows, _ROWS_WITH_OVERLAPS)
    sample = np.random.default_rng(training.seed).permutation(len(values))[:rows]
    if sample.size:
        run = simulate(model, values[sample], training.labels[sample], progress=progress)
        revealed = (run.round_ordered > 0) @ model.tariff.yielding > 0
        ordered += counts(np.where(revealed, values[sample], np.nan), training.weights[sample])
    return {
        "profile_edges": edges,
        "profile": np.stack([everyone, ordered / ordered.sum(axis=1)[:, None]]),
    }
