"""A linear score whose unseen terms are jointly normal, given the seen ones."""

import numpy as np

from probewise.deciding.arrays import Arrays, Floats
from probewise.deciding.batch import Batch
from probewise.policies.fitting.features import Features
from probewise.policies.fitting.normal import log_share_below
from probewise.policies.fitting.platt import per_label

_CELLS_AT_ONCE = 2_000_000


def fit_covariance(linear: Arrays, values: Floats) -> Floats:
    """Estimate the features' covariance, shrunk a little toward independence.

    It is shrunk more if there are few rows.
    """
    features = Features(linear).of(values)
    covariance = features.T @ features / len(features)
    shrink = min(0.5, 0.005 + 0.1 * features.shape[1] / len(features))
    shrunk: Floats = (1 - shrink) * covariance + np.diag(shrink * covariance.diagonal() + 1e-9)
    return shrunk


class NormalScore:
    """A normal model of the classifier's final score, given the values so far.

    `blank` (A, H) is what an unobtainable value adds; `noise` is the final variance.
    """

    def __init__(self, arrays: Arrays) -> None:
        self._features, self._covariance = Features(arrays), arrays["covariance"]
        self._weights, self._bias = per_label(arrays["weights"]), per_label(arrays["bias"])
        self._blank, self._noise = per_label(arrays["blank"]), float(arrays["noise"])

    def odds_and_gains(self, cases: Batch) -> tuple[Floats, Floats, Floats]:
        """Return the (n, C) chances of the final label, (n,) log odds and (n, A) gains.

        The log odds are those of the likeliest label.

        A gain is the variance that the attribute would take out of the contested margins.
        """
        size = _CELLS_AT_ONCE // self._covariance.size + 1
        parts = [
            self._odds_and_gains(cases.take(slice(at, at + size)))
            for at in range(0, len(cases), size)
        ]
        chances, odds, gains = map(np.concatenate, zip(*parts, strict=True))
        return chances, odds, gains

    def _odds_and_gains(self, cases: Batch) -> tuple[Floats, Floats, Floats]:
        covariance, owner, every = self._covariance, self._features.owner, np.arange(len(cases))
        seen, hidden = ~np.isnan(cases.values)[:, owner], ~cases.closed[:, owner]
        among_seen = np.where(seen[:, :, None] & seen[:, None, :], covariance, np.eye(len(owner)))
        regression = np.linalg.solve(among_seen, covariance * seen[:, :, None])
        features = self._features.of(cases.values).clip(-1e6, 1e6)
        expected = features + hidden * np.einsum("nd,nde->ne", features, regression)
        left = (covariance - covariance @ regression) * hidden[:, :, None] * hidden[:, None, :]

        failed = cases.closed & np.isnan(cases.values)
        scores = expected @ self._weights + self._bias + failed @ self._blank
        top = scores.round(9).argmax(axis=1)
        contrasts = self._weights.T[top][:, :, None] - self._weights  # (n, D, C)
        pulls = left @ contrasts
        variances = np.maximum((contrasts * pulls).sum(axis=1), 0) + self._noise + 1e-18
        overtakes = log_share_below(
            ((scores - scores[every, top, None]) / np.sqrt(variances)).clip(-1e4, 0)
        )
        overtakes[every, top] = -np.inf
        doubt = np.logaddexp.reduce(overtakes, axis=1)
        chances = np.exp(overtakes)
        chances[every, top] = np.maximum(1 - np.exp(doubt), chances.max(axis=1) + 1e-9)
        contested = np.exp(overtakes - doubt[:, None]) / variances
        gains = (pulls**2 * contested[:, None, :]).sum(axis=2) / (
            np.einsum("ndd->nd", left) + 1e-12
        )
        odds = np.log(chances[every, top]) - doubt
        return chances / chances.sum(axis=1)[:, None], odds, self._features.by_attribute(gains)
