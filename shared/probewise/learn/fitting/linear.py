"""A linear classifier for a policy: a tuned SVM, or the user's own fitted classifier."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from probewise._wording import listed
from probewise.errors import InputError
from probewise.learn.batch import Floats
from probewise.learn.fitting.features import Features, fit_features
from probewise.learn.fitting.platt import fit_platt, one_against_rest
from probewise.learn.fitting.svm import fit_svm
from probewise.learn.training import Arrays, Training
from probewise.learn.values import category_text

LINEAR_C = (0.01, 0.1, 1.0, 10.0, 100.0)


def fit_linear(training: Training, classifier: Any, penalties: Sequence[float]) -> Arrays:
    if classifier is None:
        return fit_svm(training, [{"kernel": "linear", "C": c} for c in np.atleast_1d(penalties)])
    encoding = fit_features(training, "range")
    features = Features(encoding).of(training.values)
    scores, design = _probe(classifier, training, Features(encoding))
    design = np.column_stack([design, np.ones(len(design))])
    solution = np.linalg.lstsq(design, scores)[0]
    if np.abs(design @ solution - scores).max() > 1e-6 * (1 + np.abs(scores).max()):
        raise InputError(
            "its scores are not linear in the attributes; the agreement policy takes any model",
            field="classifier",
        )
    weights, bias = solution[:-1], solution[-1]
    targets = one_against_rest(training.labels, len(training.counts))
    sigmoid = fit_platt(features @ weights + bias, targets, training.weights)
    return {**encoding, "weights": weights, "bias": bias, "sigmoid": sigmoid}


def _probe(classifier: Any, training: Training, features: Features) -> tuple[Floats, Floats]:
    """The classifier's scores on made-up complete rows, and those rows' features.

    Reading `coef_` would miss the scaler and the encoder of a pipeline. Each column is drawn on
    its own, so that attributes which move together in the table still get their own weights.
    """
    import pandas as pd

    if not hasattr(classifier, "classes_") or not hasattr(classifier, "decision_function"):
        raise InputError("must be a fitted scikit-learn linear classifier", field="classifier")
    own = [category_text(label) for label in classifier.classes_]
    if own != list(training.problem.labels):
        raise InputError(
            f"its classes are {listed(own)}, but the labels {listed(training.problem.labels)}",
            field="classifier",
        )
    rng, size = np.random.default_rng(training.seed), 4 * len(features.owner) + 200
    source = pd.DataFrame(training.source)
    probes, values = {}, np.empty((size, source.shape[1]))
    for index, name in enumerate(source.columns):
        column = training.values[:, index]
        distinct, rows = np.unique(column, return_index=True)
        rows = rows[~np.isnan(distinct)] if not np.isnan(distinct).all() else rows
        drawn = rng.permutation(np.resize(rng.permutation(rows), size))
        probes[name], values[:, index] = source.iloc[drawn, index].array, column[drawn]
    table = pd.DataFrame(probes)
    try:
        scores = classifier.decision_function(
            table if hasattr(classifier, "feature_names_in_") else table.to_numpy()
        )
    except ValueError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"it cannot score the table: {cause}", field="classifier") from None
    scores = np.reshape(scores, (size, -1)).astype(float)
    if scores.shape[1] != (len(own) if len(own) > 2 else 1):
        raise InputError("it must give one score per label", field="classifier")
    return scores, features.of(values)
