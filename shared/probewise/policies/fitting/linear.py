"""A linear classifier for a policy: a tuned SVM, or the user's own fitted classifier."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from probewise.deciding.arrays import Arrays
from probewise.deciding.training_set import Training
from probewise.errors import InputError
from probewise.policies.fitting.features import Features, fit_features
from probewise.policies.fitting.platt import fit_platt, one_against_rest
from probewise.policies.fitting.probing import ask, check_classifier, spanning_picks
from probewise.policies.fitting.svm import fit_svm

LINEAR_C = (0.01, 0.1, 1.0, 10.0, 100.0)


def fit_linear(training: Training, classifier: Any, penalties: Sequence[float]) -> Arrays:
    if classifier is None:
        return fit_svm(training, [{"kernel": "linear", "C": c} for c in np.atleast_1d(penalties)])
    linear = linear_form(training, classifier)
    if linear is None:
        raise InputError(
            "its scores are not linear in the attributes; the agreement policy takes any model",
            field="classifier",
        )
    scores = Features(linear).of(training.values) @ linear["weights"] + linear["bias"]
    targets = one_against_rest(training.labels, len(training.counts))
    return {**linear, "sigmoid": fit_platt(scores, targets, training.weights)}


def linear_form(training: Training, classifier: Any) -> Arrays | None:
    """Express the classifier as weights on features, if it has one linear score per label.

    They are solved for from its scores, since `coef_` would miss a pipeline's scaler and encoder.
    """
    check_classifier(classifier, training)
    if not hasattr(classifier, "decision_function"):
        return None
    encoding = fit_features(training, "range")
    picks = spanning_picks(training, 4 * len(encoding["owner"]) + 200)
    scores, values = ask(classifier, "decision_function", training, picks)
    scores = scores.reshape(len(picks), -1).astype(float)
    design = np.column_stack([Features(encoding).of(values), np.ones(len(picks))])
    solution = np.linalg.lstsq(design, scores)[0]
    exact = np.abs(design @ solution - scores).max() <= 1e-6 * (1 + np.abs(scores).max())
    if not exact or scores.shape[1] != (len(training.counts) if len(training.counts) > 2 else 1):
        return None
    return {**encoding, "weights": solution[:-1], "bias": solution[-1]}
