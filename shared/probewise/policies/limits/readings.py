"""How good units' readings vary together: a factor analysis of the numbers.

Each standardised reading is a weighted sum of a few shared factors, plus noise of its own. So the
readings so far move the mean, and narrow the spread, of those that are still to come.
"""

import numpy as np

from probewise.deciding.arrays import Arrays, Flags, Floats, Rows
from probewise.policies.fitting.normal import share_below
from probewise.terms.problem import Problem

_MOST_FACTORS = 12
_LEAST_NOISE = 0.02  # of a reading's variance, so that no reading is ever thought to be certain
_STRAY = 6  # deviations; a reading beyond that comes from a defect, and not from the usual spread
_LEAST_READINGS = 20
_ROUNDS = 25
_MOST_ROWS = 20_000
_MOST_FOR_ALL_PAIRS = 200  # readings; the eigenvalues of all their correlations take cubic time


def fit_readings(problem: Problem, values: Floats, broken: Flags) -> Arrays:
    """Fit the readings' means, deviations and shared factors.

    An attribute that is no number, is seldom seen or never varies gets the deviation 0.
    """
    every = len(values) // _MOST_ROWS + 1
    values, broken = values[::every], broken[::every]
    is_number = np.array([a.kind == "number" for a in problem.attributes.values()])
    usual = is_number & (np.abs(values) < 1e100) & ~broken
    for _ in range(2):  # readings just past a spec limit belong to the spread; wild ones do not
        count = np.maximum(usual.sum(axis=0), 1)
        mean = np.where(usual, values, 0).sum(axis=0) / count
        gaps = np.where(usual, values - mean, 0)
        deviation = np.sqrt((gaps**2).sum(axis=0) / count)
        usual = is_number & (np.abs(values - mean) <= _STRAY * deviation)
    deviation[(count < _LEAST_READINGS) | (deviation <= 1e-9 * np.abs(mean))] = 0
    seen = ((gaps != 0) & (deviation > 0)).astype(float)
    scores = gaps * seen / np.where(deviation > 0, deviation, 1)
    if values.shape[1] > _MOST_FOR_ALL_PAIRS:
        loadings = _loadings_of_many(
            scores / np.sqrt(np.maximum(seen.sum(axis=0), _LEAST_READINGS))
        )
    else:
        together = np.maximum(seen.T @ seen, _LEAST_READINGS)
        loadings = _loadings((scores.T @ scores / together).clip(-1, 1), len(values))
    return {"mean": mean, "deviation": deviation, "loadings": loadings}


def _loadings(correlation: Floats, rows: int) -> Floats:
    """(A, factors) by iterated principal axes.

    A factor must stand out from the eigenvalues that unrelated readings would give, which end at
    the edge of V. Marchenko and L. Pastur's law.
    """
    edge = (1 + np.sqrt(len(correlation) / rows)) ** 2
    count = min(int((np.linalg.eigvalsh(correlation) > edge).sum()), _MOST_FACTORS)
    loadings, reduced = np.zeros((len(correlation), 0)), correlation.copy()
    for _ in range(_ROUNDS if count else 0):
        sizes, axes = np.linalg.eigh(reduced)
        loadings = axes[:, -count:] * np.sqrt(sizes[-count:].clip(0))
        shared = (loadings**2).sum(axis=1)
        loadings *= np.sqrt((1 - _LEAST_NOISE) / np.maximum(shared, 1 - _LEAST_NOISE))[:, None]
        np.fill_diagonal(reduced, (loadings**2).sum(axis=1))
    return loadings


def _loadings_of_many(scores: Floats) -> Floats:
    """Find (A, factors) loadings without the (A, A) correlations, which are `scores.T @ scores`.

    The principal axes come from a randomised SVD. Each eigenvalue is then lessened by what the
    readings' own noise adds to it, which is much where there are more readings than units.
    """
    from sklearn.utils.extmath import randomized_svd

    rows, count = scores.shape
    _, singular, axes = randomized_svd(scores, _MOST_FACTORS, n_iter=7, random_state=0)
    stands_out = singular**2 > (1 + np.sqrt(count / rows)) ** 2
    sizes, axes = singular[stands_out] ** 2, axes[stands_out]
    noise = 1 - sizes.sum() / max(float((scores**2).sum()), 1)
    loadings: Floats = axes.T * np.sqrt((sizes - noise * (1 + count / rows)).clip(0))
    shared = (loadings**2).sum(axis=1, keepdims=True)
    loadings *= np.sqrt((1 - _LEAST_NOISE) / np.maximum(shared, 1 - _LEAST_NOISE))
    return loadings


class Readings:
    """The readings' fitted spread, against the spec limits that the problem has now."""

    def __init__(self, arrays: Arrays, problem: Problem) -> None:
        varies = arrays["deviation"] > 0
        self._mean = arrays["mean"]
        self._deviation = np.where(varies, arrays["deviation"], np.nan)
        self.loadings = loadings = arrays["loadings"]  # (A, factors)
        self.noise = 1 - (loadings**2).sum(axis=1)
        self._squares = (loadings[:, :, None] * loadings[:, None]).reshape(len(loadings), -1)
        self._identity = np.eye(loadings.shape[1])
        limits = [attribute.limits for attribute in problem.attributes.values()]
        ends = np.array([(each.low, each.high) if each else (None, None) for each in limits], float)
        low, high = (ends.T - self._mean) / self._deviation
        self._low = np.where(np.isnan(low), -np.inf, low)
        self._high = np.where(np.isnan(high), np.inf, high)

    def chance_outside(self, values: Floats) -> Floats:
        """Return the (n, A) chance that each reading which a unit lacks is outside its spec limits.

        The chance is given the unit's other readings.
        """
        _, mean, variance = self._shared_part(values)
        return self.outside(mean, variance + self.noise)

    def chance_outside_in_hindsight(self, values: Floats) -> Floats:
        """Return the (n, A) `chance_outside` of every reading, as if it alone had not been seen."""
        scores, mean, variance = self._shared_part(values)
        leverage = np.where(np.isnan(scores), 0, variance / self.noise)
        without = np.where(np.isnan(scores), mean, scores - (scores - mean) / (1 - leverage))
        return self.outside(without, self.noise + variance / (1 - leverage))

    def scores(self, values: Floats) -> Floats:
        """Standardise (n, A) readings. One that tells nothing of the others becomes NaN."""
        with np.errstate(over="ignore"):
            scores = (values - self._mean) / self._deviation
        return np.where(np.abs(scores) <= _STRAY, scores, np.nan)

    def _shared_part(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """(n, A) each: standardised readings, and the mean and variance of the factors' sum."""
        scores = self.scores(values)
        is_usual = ~np.isnan(scores)
        weights, size = is_usual / self.noise, len(self._identity)
        precision = self._identity + (weights @ self._squares).reshape(len(values), size, size)
        covariance = np.linalg.inv(precision)
        pulls = (np.where(is_usual, scores, 0) * weights) @ self.loadings
        mean = (pulls[:, None] @ covariance)[:, 0] @ self.loadings.T
        variance = covariance.reshape(len(values), size * size) @ self._squares.T
        return scores, mean, variance

    def outside(self, mean: Floats, variance: Floats, columns: Rows = slice(None)) -> Floats:
        """Return the chance that standardised readings of this mean and variance are outside."""
        deviation = np.sqrt(variance)
        too_low, too_high = self._low[columns] - mean, mean - self._high[columns]
        return share_below(too_low / deviation) + share_below(too_high / deviation)
