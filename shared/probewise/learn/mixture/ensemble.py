"""Fits the mixture: many small ones, pooled."""

import numpy as np

from probewise.learn.batch import Floats
from probewise.learn.fitting.folds import stratified_sample
from probewise.learn.mixture.bins import fit_cuts
from probewise.learn.mixture.evidence import Evidence
from probewise.learn.mixture.members import BellCurves, Histograms
from probewise.learn.training import Arrays, Training

_MOST_ROWS = 50_000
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
    return {
        "cuts": cuts,
        "chances": np.concatenate(chances).astype(np.float32),  # (K, J)
        "weights": np.concatenate(weights),  # (K,)
        "component_labels": np.concatenate(owners),  # (K,) ascending
        "unobtainable": 1 - evidence.present.mean(axis=0),  # (A,)
        "information": evidence.information,  # (A,)
        "rows": np.array(len(labels)),
    }


def _worth(training: Training, information: Floats) -> Floats:
    """(A,) information for the money. Prices far below the cost of an error count alike."""
    tariff = training.tariff
    per_attribute = (tariff.prices + tariff.incurs @ tariff.fees) / tariff.yields.sum(axis=1)
    price = np.where(tariff.yields > 0, per_attribute[:, None], np.inf).min(axis=0)
    worth: Floats = (information + 0.01) / (price + tariff.small_price)
    return worth
