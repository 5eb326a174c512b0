"""Measures how much each attribute matters once most of the others are known."""

import numpy as np
from scipy.special import rel_entr

from probewise.deciding.arrays import Arrays, Floats
from probewise.deciding.training_set import Training
from probewise.policies.auto import constants
from probewise.policies.auto.mixture.binned_rows import hits_of
from probewise.policies.auto.mixture.bins import Bins
from probewise.policies.auto.network.coding import Coding
from probewise.policies.auto.network.layers import Network
from probewise.policies.fitting.platt import softmax


def importance(mixture: Arrays, network: Network, coding: Coding, training: Training) -> Floats:
    """Find each attribute's (K, A) share of what moves the network, on each component's rows."""
    values = training.sample(constants.ROWS_FOR_IMPORTANCE).values
    effects = _effects(network, coding, values, np.random.default_rng(training.seed))
    fit = hits_of(Bins(mixture["cuts"]), values) @ np.log(mixture["chances"].T + 1e-12)
    totals = softmax(fit + np.log(mixture["weights"])).T @ effects
    totals += constants.IMPORTANCE_TO_ALL * effects.mean(axis=0)
    shares: Floats = totals / (totals.sum(axis=1, keepdims=True) + 1e-12)
    return shares


def _effects(network: Network, coding: Coding, values: Floats, rng: np.random.Generator) -> Floats:
    """Find how far each of the (n, A) values moves the network when it is shown or hidden."""
    columns = coding.columns(values)
    known = rng.random(values.shape) < rng.uniform(
        *constants.KNOWN_FOR_IMPORTANCE, (len(values), 1)
    )
    sums = coding.hits(np.where(known, columns, coding.unknown)) @ network.inputs
    before, effects = network.probabilities(sums) + 1e-9, np.zeros(values.shape)
    flips = (np.where(known, -1, 1) * ~np.isnan(values)).astype(np.float32)
    for at in np.flatnonzero(coding.bins.sizes > 1).tolist():
        inputs = network.inputs.take(columns[:, at], axis=0, mode="clip")
        after = network.probabilities(sums + flips[:, [at]] * inputs) + 1e-9
        effects[:, at] = (rel_entr(before, after) + rel_entr(after, before)).sum(axis=1)
    return effects
