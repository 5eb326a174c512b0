"""Attributes as centred, scaled features, in which an unknown value is 0: the training mean."""

from typing import Literal

import numpy as np

from probewise.deciding.arrays import Arrays, Floats
from probewise.deciding.training_set import Training

_FAR = 1e100  # values beyond this would overflow sums of squares


def fit_features(training: Training, spread: Literal["range", "deviation"]) -> Arrays:
    """Fit one feature per number or two-way category, and one per category otherwise.

    With "range", each feature lies in [-1, 1] on the training rows, as in Tan and Kan.
    """
    columns = []
    for index, attribute in enumerate(training.problem.attributes.values()):
        count = len(attribute.categories)
        columns += [(index, code) for code in (range(count) if count > 2 else [-1])]
    owner, code = np.array(columns).T
    plain = {"owner": owner, "code": code, "center": np.zeros(1), "scale": np.ones(1)}
    raw = Features(plain).of(training.values)
    present = ~np.isnan(training.values)[:, owner]
    counts = np.maximum(present.sum(axis=0), 1)
    center = raw.sum(axis=0) / counts
    raw -= center
    raw *= present
    if spread == "range":
        scale = np.maximum(raw.max(axis=0), -raw.min(axis=0))
    else:
        scale = np.sqrt(np.einsum("ij,ij->j", raw, raw) / counts)
    varies = scale > 1e-12 * np.abs(center)  # a constant's mean can be off in its last bit
    return {**plain, "center": center, "scale": np.where(varies, scale, np.inf)}


class Features:
    def __init__(self, arrays: Arrays) -> None:
        self.owner = arrays["owner"]  # (D,) the attribute of each feature
        self._code = arrays["code"]  # (D,) the category that it indicates, or -1 for the value
        self._center, self._scale = arrays["center"], arrays["scale"]

    def of(self, values: Floats) -> Floats:
        """Turn (n, A) values into (n, D) features."""
        raw = values[:, self.owner].clip(-_FAR, _FAR)
        unknown = np.isnan(raw)
        if (self._code >= 0).any():
            raw = np.where(self._code >= 0, raw == self._code, raw)
        raw -= self._center
        raw /= self._scale
        raw[unknown] = 0
        return raw.clip(-_FAR, _FAR, out=raw)

    def by_attribute(self, amounts: Floats) -> Floats:
        """Sum the last axis over each attribute's features: (..., D) to (..., A)."""
        starts = np.flatnonzero(np.diff(self.owner, prepend=-1))
        return np.add.reduceat(amounts, starts, axis=-1)
