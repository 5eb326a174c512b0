"""Fits the mixture: many small ones, pooled."""

import numpy as np
from scipy.stats import entropy

from probewise.learn.batch import Floats
from probewise.learn.fitting.folds import stratified_sample
from probewise.learn.mixture.bins import fit_cuts
from probewise.learn.mixture.evidence import Evidence
from probewise.learn.mixture.members import BellCurves, Histograms
from probewise.learn.training import Arrays, Training

_MOST_ROWS = 50_000
_DOUBT = 60  # rows in a bin before its count outweighs the mixture, for a useless attribute
_MEMBERS = 7  # of each family
_HEEDED = 10  # attributes by which one member groups the rows
_MOST_COMPONENTS = 96  # of one member, over all labels
_COMPONENTS_PER_ROOT = 1.2  # of a label's rows, at most


def fit_mixture(training: Training) -> Arrays:
    rng = np.random.default_rng(training.seed)
    rows = stratified_sample(training.labels, _MOST_ROWS, training.seed)
    values, labels = training.values[rows], training.labels[rows]
    cuts = fit_cuts(training.problem, values, labels)
    evidence = Evidence(training.problem, cuts, values, labels)
    worth = _worth(training, evidence.information)
    families = [Histograms(evidence), BellCurves(evidence)] * _MEMBERS
    chances, weights, owners = [], [], []
    for label, prior in enumerate(training.prior):
        own = np.flatnonzero(labels == label)
        for number, family in enumerate(families, start=1):
            sample = rng.permutation(own)
            most = min(
                _COMPONENTS_PER_ROOT * np.sqrt(len(sample)), _MOST_COMPONENTS / len(training.prior)
            )
            size = int(np.clip(round(most * rng.uniform(0.6, 1)), 1, len(sample)))
            # Adding Gumbel noise to the logs and taking the top draws without replacement.
            heeded = (-np.log(worth) - rng.gumbel(size=len(worth))).argsort().argsort() < _HEEDED
            table, shares = family.fit(label, sample, size, heeded)
            chances.append(table)
            weights.append(shares * prior / len(families))
            owners.append(np.full(size, label))
            training.progress((label + number / len(families)) / len(training.prior))
    pooled, pooled_weights, component_labels = map(np.concatenate, (chances, weights, owners))
    for label in range(len(training.prior)):
        its = component_labels == label
        pooled[its] = _sharpened(pooled[its], pooled_weights[its], evidence, label)
    return {
        "cuts": cuts,
        "chances": pooled.astype(np.float32),  # (K, J)
        "weights": pooled_weights,  # (K,)
        "component_labels": component_labels,  # (K,) ascending
        "unobtainable": 1 - evidence.present.mean(axis=0),  # (A,)
        "information": evidence.information,  # (A,)
        "rows": np.array(len(labels)),
    }


def _sharpened(chances: Floats, weights: Floats, evidence: Evidence, label: int) -> Floats:
    """A label's components, pulled back to its counts where an attribute nearly settles it.

    Smoothing suits noisy attributes, but would blur a hard limit and fail good cases beside it.
    """
    bins, counts = evidence.bins, evidence.counts[label]
    explained = (evidence.alone / entropy(np.bincount(evidence.labels))).clip(0, 1)
    doubt = (0.1 + _DOUBT * (1 - explained) ** 3)[bins.owner]
    expected = weights @ chances / weights.sum() * bins.totals(counts)[bins.owner]
    return bins.shares(chances * (counts + doubt) / (expected + doubt))


def _worth(training: Training, information: Floats) -> Floats:
    """(A,) information for the money. Prices far below the cost of an error count alike."""
    tariff = training.tariff
    per_attribute = (tariff.prices + tariff.incurs @ tariff.fees) / tariff.yields.sum(axis=1)
    price = np.where(tariff.yields > 0, per_attribute[:, None], np.inf).min(axis=0)
    worth: Floats = (information + 0.01) / (price + tariff.small_price)
    return worth
