"""Scores to labels and probabilities. Two labels have one score; more have one score each.

The sigmoid is from J. Platt, "Probabilistic Outputs for Support Vector Machines and Comparisons
to Regularized Likelihood Methods".
"""

import numpy as np

from probewise.deciding.arrays import Flags, Floats, Indices


def one_against_rest(labels: Indices, count: int) -> Flags:
    """Return the (n, H) target of each score."""
    targets: Flags = labels[:, None] == (np.arange(count) if count > 2 else np.array([1]))
    return targets


def per_label(scores: Floats) -> Floats:
    """Turn (..., H) scores into (..., C). With two labels, the first scores zero."""
    return np.concatenate([np.zeros_like(scores), scores], -1) if scores.shape[-1] == 1 else scores


def top_label(scores: Floats) -> Indices:
    """Return the (n,) label of the highest score. A tie goes to the first, as in scikit-learn."""
    labels: Indices = per_label(scores).round(9).argmax(axis=1)
    return labels


def fit_platt(scores: Floats, targets: Flags, weights: Floats) -> Floats:
    """Fit the (2, H) slope and offset of each sigmoid, from (n, H) held-out scores."""
    from sklearn.linear_model import LogisticRegression

    fitted = []
    for score, target in zip(scores.T, targets.T, strict=True):
        # Platt's targets stop short of 0 and 1, which keeps the slope finite on separable scores.
        soft = np.where(target, 1 - 1 / (target.sum() + 2), 1 / ((~target).sum() + 2))
        spread = score.std() or 1.0
        model = LogisticRegression(C=1e6, tol=1e-8, max_iter=1000).fit(
            np.tile(score / spread, 2)[:, None],
            np.repeat([1, 0], len(score)),
            sample_weight=np.concatenate([weights * soft, weights * (1 - soft)]),
        )
        fitted.append((model.coef_[0, 0] / spread, model.intercept_[0]))
    return np.array(fitted).T


def platt_probabilities(scores: Floats, sigmoid: Floats) -> Floats:
    """Turn scores into (n, C) probabilities.

    With more than two labels the sigmoids are scaled to add up to 1.
    """
    logits = scores * sigmoid[0] + sigmoid[1]
    return softmax(per_label(logits) if scores.shape[1] == 1 else -np.logaddexp(0, -logits))


def softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    shares: Floats = odds / odds.sum(axis=-1, keepdims=True)
    return shares
