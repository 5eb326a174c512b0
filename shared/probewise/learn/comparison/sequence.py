"""How wide an interval must be, if it is to hold however often it is worked out anew.

While cases accumulate, the boundary is H. Robbins's normal mixture with an estimated variance. See
I. Waudby-Smith, D. Arbour, R. Sinha, E. Kennedy and A. Ramdas, "Time-uniform Central Limit Theory
and Asymptotic Confidence Sequences". Once the window is full, old cases drop out, and each new
windowful is a fresh chance of a false verdict. So the boundary goes on rising.
"""

import math
from statistics import NormalDist

from probewise.deciding.miss_rate.bounds import zero_of

WINDOW = 20_000
"""The most cases that a comparison takes: the latest."""

_PRIOR_CASES = 125  # any number is valid; this one is sharpest from 300 to 10,000 cases
_UNSPENT = 0.2  # the share of its error that the mixture has not used when the window is full
_HIGHEST_SCORE = 10.0


def standard_errors(cases: int, passed_over: int, error: float) -> float:
    """Find how many standard errors an interval must reach to each side of its mean.

    The chance that it ever leaves out the truth is then `error`. `passed_over` is at least the
    number of cases that have dropped out of the window.
    """
    ratio = cases / _PRIOR_CASES
    while_growing = math.sqrt((1 + 1 / ratio) * (math.log1p(ratio) - 2 * math.log(error)))
    if not passed_over:
        return while_growing
    windowful = math.ceil(passed_over / WINDOW)
    allowed = _UNSPENT * error / (windowful * (windowful + 1))  # these add up to the unspent error
    return max(while_growing, _sliding_boundary(allowed))


def _sliding_boundary(error: float) -> float:
    """Find the score that a moving mean passes with the chance `error`, in one window's length.

    For a high score z, that chance is about z times the normal density at z, on each side.
    """

    def excess_chance(score: float) -> float:
        return 2 * score * NormalDist().pdf(score) - error

    return zero_of(excess_chance, 1, _HIGHEST_SCORE)
