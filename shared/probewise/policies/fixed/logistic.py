"""Logistic regression on a subset of the attributes, for the baselines."""

import warnings

import numpy as np

from probewise.deciding.arrays import Arrays, Floats, Indices
from probewise.policies.fitting.features import Features
from probewise.policies.fitting.platt import per_label, softmax


def fit_logistic(features: Floats, labels: Indices, prior: Floats) -> tuple[Floats, Floats]:
    """Fit (D, C) weights and (C,) biases, with the labels as common as `prior` says."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    if not features.shape[1]:
        return np.zeros((0, len(prior))), np.log(prior)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = LogisticRegression(max_iter=300).fit(features, labels)
    shift = np.log(prior * len(labels) / np.bincount(labels))
    return per_label(model.coef_.T), per_label(model.intercept_) + shift


class Logistic:
    def __init__(self, arrays: Arrays) -> None:
        self._features = Features(arrays)
        self._weights, self._bias = arrays["weights"], arrays["bias"]
        self._blind = np.log(arrays["prior"])
        sizes = self._features.by_attribute(self._weights.var(axis=1))
        self._shares = sizes / (sizes.sum() or 1)

    def probabilities(self, values: Floats) -> Floats:
        # The mean case need not have the prior odds, so the bias moves from the prior's to the
        # fitted one as the weights become known.
        known = (~np.isnan(values) @ self._shares)[:, None]
        bias = known * self._bias + (1 - known) * self._blind
        return softmax(self._features.of(values) @ self._weights + bias)
