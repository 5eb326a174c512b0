"""The standard normal distribution, for code that decides. A station has no SciPy, which alone is
larger than its whole installation may be."""

import math

import numpy as np

from probewise.deciding.arrays import Floats

_NEGLIGIBLE = -10  # the share below this score is under 1e-23
_FAR = -30  # from here on a short series is exact, and soon `erfc` would underflow


def share_below(scores: Floats) -> Floats:
    """Return the share of the distribution below each score. A negligible one is 0."""
    shares, matters = np.zeros(scores.shape), ~(scores <= _NEGLIGIBLE)
    shares[matters] = _exact_share_below(scores[matters])
    return shares


def log_share_below(scores: Floats) -> Floats:
    """Return the logarithm of the share below each score, however far down the tail that lies.

    The tail follows Formula 26.2.12 of M. Abramowitz and I. Stegun, "Handbook of Mathematical
    Functions".
    """
    logs, is_far = np.empty(scores.shape), scores < _FAR
    logs[~is_far] = np.log(_exact_share_below(scores[~is_far]))
    far = -scores[is_far]
    series = np.polyval([-945, 105, -15, 3, -1, 1], far**-2)
    logs[is_far] = np.log(series / far / math.sqrt(2 * math.pi)) - far**2 / 2
    return logs


def _exact_share_below(scores: Floats) -> Floats:
    arguments = (scores / -math.sqrt(2)).tolist()
    shares: Floats = np.fromiter(map(math.erfc, arguments), float, len(arguments)) / 2
    return shares
