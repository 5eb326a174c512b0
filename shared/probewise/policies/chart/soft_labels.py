"""Replaces each row's label by its chances, so that a chart does not learn the label's accidents.

Whether a test pays often turns on a risk of a few percent. A group of 100 rows cannot show that,
but a model of all the rows can. An additive model and boosted trees err in different ways, so
their chances are averaged.
"""

import warnings

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from probewise.deciding.arrays import Floats, Indices
from probewise.deciding.training_set import Training

_OWN_LABEL = 0.2  # the weight that it keeps
_KNOTS = (-1, 0, 1)  # in normal scores
_TRUST_POWER = 4
_ROWS_FOR_TREES = 600
_LEAST_TO_STOP_EARLY = 10  # rows of each label, since a tenth of them judge when to stop
LABELS_OF_A_ROW = 3  # only its likeliest are kept, and its own


def soft_labels(training: Training, columns: Indices) -> Floats:
    """Return the (n, C) chances of the labels, given each row's values in `columns`."""
    values, labels = training.values[:, columns], training.labels
    own = np.eye(len(training.counts))[labels]
    if not columns.size:
        return own
    attributes = list(training.problem.attributes.values())
    sizes = [len(attributes[column].categories) for column in columns]
    features = np.hstack([_features(*each) for each in zip(values.T, sizes, strict=True)])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        chances = [LogisticRegression(tol=1e-3).fit(features, labels).predict_proba(features)]
    if len(labels) >= _ROWS_FOR_TREES and training.counts.min() >= _LEAST_TO_STOP_EARLY:
        trees = HistGradientBoostingClassifier(
            max_depth=3,
            early_stopping=True,
            categorical_features=np.array(sizes) > 0,
            random_state=training.seed,
        )
        chances.append(trees.fit(values, labels).predict_proba(values))
    # Where the labels follow a sharp rule, the trees fit far better, and the other would blur it.
    losses = np.array([-np.log((each * own).sum(axis=1) + 1e-9).mean() + 1e-6 for each in chances])
    averaged = np.average(chances, axis=0, weights=losses**-_TRUST_POWER)
    soft: Floats = (1 - _OWN_LABEL) * averaged + _OWN_LABEL * own
    least = np.sort(soft, axis=1)[:, -LABELS_OF_A_ROW:].min(axis=1, keepdims=True)
    soft[(soft < least) & (own == 0)] = 0
    soft /= soft.sum(axis=1, keepdims=True)
    return soft


def _features(values: Floats, categories: int) -> Floats:
    """Code one attribute: a column for each category, or a bent line in its normal scores."""
    is_blank = np.isnan(values)
    if categories:
        return np.column_stack([values[:, None] == np.arange(categories), is_blank]).astype(float)
    scores = np.zeros(len(values))
    scores[~is_blank] = ndtri((rankdata(values[~is_blank]) - 0.5) / (~is_blank).sum())
    return np.column_stack([scores, np.maximum(scores[:, None] - _KNOTS, 0), is_blank])
