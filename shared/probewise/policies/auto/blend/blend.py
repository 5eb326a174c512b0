"""Several models of whole rows, weighed by how well they predict rows that they have not seen."""

import warnings
from collections.abc import Callable
from itertools import product

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from probewise.deciding.arrays import Floats, Indices
from probewise.deciding.training_set import Training
from probewise.policies.auto import constants
from probewise.policies.auto.blend.clusters import clusters_of
from probewise.policies.auto.blend.rows import Rows
from probewise.policies.auto.network.coding import Coding
from probewise.policies.auto.network.layers import Network
from probewise.policies.fitting.platt import softmax
from probewise.progress import Progress, part_of

Classifier = Callable[[Indices], Floats]
"""Takes (n, A) cases as a `Coding` gives them, and gives the (n, C) chances of the labels."""

_LEAST_VALUES = 10


def boosted_trees(coding: Coding, training: Training) -> Classifier:
    # The library fails on a column that is empty in the rows that it keeps for fitting.
    is_used = (~np.isnan(training.values)).sum(axis=0) >= _LEAST_VALUES
    is_used &= coding.bins.sizes > 1
    if not is_used.any():
        return lambda columns: np.tile(training.counts / len(training.labels), (len(columns), 1))

    def places(columns: Indices) -> Floats:
        return np.where(columns == coding.unknown, np.nan, columns)[:, is_used]

    can_stop_early = training.counts.min() >= constants.LEAST_ROWS_OF_A_LABEL
    trees = HistGradientBoostingClassifier(
        # Each round has a tree for every label, if there are more than two.
        max_iter=constants.BOOSTING_ROUNDS // (2 if len(training.counts) > 2 else 1),
        max_bins=int(np.clip(coding.bins.sizes.max(), 2, 255)),  # its time grows with these
        early_stopping=can_stop_early,
        random_state=training.seed,
        **constants.BOOSTING,
    ).fit(places(coding.columns(training.values)), training.labels)
    return lambda columns: trees.predict_proba(places(columns))


def additive_model(coding: Coding, training: Training) -> Classifier:
    """Fit a logistic regression in which each attribute has a smooth curve."""
    regression = LogisticRegression(C=constants.ADDITIVE_C, tol=1e-3)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        regression.fit(coding.features(coding.columns(training.values)), training.labels)
    return lambda columns: regression.predict_proba(coding.features(columns))


def gaussian_clusters(coding: Coding, training: Training) -> Classifier:
    return clusters_of(coding, training).probabilities


KINDS = (boosted_trees, additive_model, gaussian_clusters)


def fit_blend(coding: Coding, rows: Rows, network: Network, progress: Progress) -> Classifier:
    """Blend a model of each kind with `network`, which has not seen the held-out rows (9).

    The models are weighed on those rows, and the useful ones are then fitted to all the rows.
    Filled-in cells mislead some kinds more than fewer rows would, so in a history each kind is
    also fitted to the well-tested rows alone.
    """

    def by_network(columns: Indices) -> Floats:
        return network.probabilities(coding.hits(columns) @ network.inputs)

    def votes(models: list[Classifier], columns: Indices) -> Floats:
        logs = [np.log(model(columns) + constants.LEAST_CHANCE) for model in models]
        shifts: Floats = np.stack(logs, axis=2) - log_shares[:, None]
        return shifts

    log_shares = np.log(rows.filled.counts / len(rows.weights))
    sets = [(rows.filled, rows.where(~rows.is_held))]  # all of a set's rows, and those not held out
    if rows.is_tested.mean() < constants.MOSTLY_TESTED:
        sets.append((rows.tested, rows.where(rows.is_tested & ~rows.is_held)))
    recipes = list(product(KINDS, sets))
    trials: list[Classifier] = [by_network]
    for at, (fit, (_, fitted)) in enumerate(recipes):
        trials.append(fit(coding, fitted))
        part_of(progress, at, 2 * len(recipes))(1)
    scored = rows.is_held & rows.is_tested
    weights = np.full(len(trials), 1 / len(trials))
    if scored.any():
        # Tests may have gone by the label, so the scored rows must speak for the untested ones.
        counts = rows.weights[scored] / rows.weights[scored].mean()
        truth = np.eye(len(log_shares))[rows.filled.labels[scored]] * counts[:, None]
        on_scored = votes(trials, coding.columns(rows.own_values[scored]))
        weights = _weights(on_scored, truth, log_shares, weights)

    is_kept, models = weights >= constants.LEAST_WEIGHT, trials[:1]
    is_kept[0] = True
    for at, (fit, (whole, _)) in enumerate(recipes):
        if is_kept[1 + at]:
            models.append(fit(coding, whole))
        part_of(progress, len(recipes) + at, 2 * len(recipes))(1)
    return lambda columns: softmax(log_shares + votes(models, columns) @ weights[is_kept])


def _weights(votes: Floats, truth: Floats, log_shares: Floats, usual: Floats) -> Floats:
    """Fit the (M,) weights of (n, C, M) votes by likelihood, with a pull toward `usual`.

    `truth` (n, C) has each row's weight at its label. The votes' weights need not add up to 1, and
    so they also calibrate the blend.
    """

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        logs, away = log_softmax(log_shares + votes @ weights, axis=1), weights - usual
        loss = constants.WEIGHT_PULL * away @ away - (logs * truth).sum()
        slopes = np.einsum("nc,ncm->m", np.exp(logs) * truth.sum(axis=1)[:, None] - truth, votes)
        return loss, slopes + 2 * constants.WEIGHT_PULL * away

    weights: Floats = minimize(
        loss_and_gradient, usual, jac=True, bounds=[(0, None)] * len(usual)
    ).x
    return weights
