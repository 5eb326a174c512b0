"""Draws a plausible value for each cell that was not ordered, from the fitted mixture."""

from dataclasses import replace

import numpy as np

from probewise.deciding.arrays import Arrays, Indices
from probewise.deciding.batch import Batch, chunks
from probewise.deciding.training_set import Training
from probewise.policies.auto.mixture.belief import Mixture, draw_outcomes
from probewise.policies.auto.mixture.bins import Bins
from probewise.policies.auto.mixture.ensemble import fit_mixture
from probewise.policies.fitting.probing import pieced_together
from probewise.progress import Progress, unreported


def completed(training: Training, progress: Progress = unreported) -> Training:
    """Draw each cell that was not ordered from the joint model, given the row's label.

    This is for learning only. A score on such cells would give the label away.
    """

    def complete() -> Training:
        picks = donor_rows(fit_mixture(training, progress), training)
        return replace(
            training,
            values=np.take_along_axis(training.values, picks, axis=0),
            source=pieced_together(training.source, picks),
            not_ordered=None,
        )

    return training if training.not_ordered is None else training.once("completed", complete)


def donor_rows(arrays: Arrays, training: Training) -> Indices:
    """Choose the (n, A) rows whose values the cells take.

    A cell that was ordered, or that stays empty, takes its own row.

    A row draws one component, given its label and its values. Each of its blank cells draws a bin
    from that component, and then one of the table's values in that bin.
    """
    assert training.not_ordered is not None
    rng, bins = np.random.default_rng(training.seed), Bins(arrays["cuts"])
    components = _components(arrays, training, rng)
    picks = np.tile(np.arange(len(training.labels))[:, None], training.values.shape[1])
    for attribute, column in enumerate(training.values.T):
        fails = rng.random(len(column)) < arrays["unobtainable"][attribute]
        blank = np.flatnonzero(training.not_ordered[:, attribute] & ~fails)
        donors = np.flatnonzero(~np.isnan(column))
        if not (blank.size and donors.size):
            continue
        in_bin = bins.columns(np.array([attribute]), column[donors]) - bins.starts[attribute]
        sizes = np.bincount(in_bin, minlength=bins.sizes[attribute])
        chances = (arrays["chances"][:, bins.span(attribute)] + 1e-12) * (sizes > 0)
        chances /= chances.sum(axis=1, keepdims=True)
        chosen = draw_outcomes(chances[components[blank]], rng.random(len(blank)))
        chosen = np.where(sizes[chosen] > 0, chosen, sizes.argmax())  # against rounding
        first = sizes.cumsum() - sizes
        by_bin = donors[in_bin.argsort(kind="stable")]
        picks[blank, attribute] = by_bin[first[chosen] + rng.integers(sizes[chosen])]
    return picks


def _components(arrays: Arrays, training: Training, rng: np.random.Generator) -> Indices:
    assert training.not_ordered is not None
    mixture, components = Mixture(arrays), np.zeros(len(training.labels), np.intp)
    incomplete = np.flatnonzero(training.not_ordered.any(axis=1))
    for rows in (incomplete[part] for part in chunks(len(incomplete))):
        cases = Batch.blank(training.problem, len(rows))
        cases.values = training.values[rows]
        of_its_label = arrays["component_labels"] == training.labels[rows, None]
        weights = (mixture.weights(cases) + 1e-300) * of_its_label
        components[rows] = draw_outcomes(
            weights / weights.sum(axis=1)[:, None], rng.random(len(rows))
        )
    return components
