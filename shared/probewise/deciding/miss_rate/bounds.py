"""Confidence bounds on a rate, from so many misses in so many cases.

SciPy is imported on first use, since most processes of the service never need it.
"""

import math
from collections.abc import Callable

_PRIOR = (0.5, 5.0)  # any gives valid bounds, and this one sharp ones for rates under 20%


def upper_bound(misses: float, cases: float, confidence: float) -> float:
    """Compute the exact upper bound on a miss rate, for a number of cases that is fixed ahead.

    It is the one-sided bound of C. Clopper and E. Pearson.
    """
    from scipy.special import betaincinv

    if cases - misses < 1e-9:
        return 1.0
    return float(betaincinv(misses + 1, cases - misses, confidence))


def cases_needed(maximum: float, confidence: float) -> int:
    """Count the fewest cases that can show `maximum`, which they do if none of them is missed."""
    return math.ceil(math.log(1 - confidence) / math.log(1 - maximum))


def anytime_lower_bound(misses: float, cases: float, confidence: float) -> float:
    """Compute a lower bound on a miss rate that stays valid however often it is read.

    The chance that it ever passes the true rate is 1 - confidence.

    It is the beta-binomial mixture in S. Howard, A. Ramdas, J. McAuliffe and J. Sekhon,
    "Time-uniform, Nonparametric, Nonasymptotic Confidence Sequences", cut to one side.
    """
    return _highest_rejected(misses, cases - misses, _PRIOR, confidence)


def anytime_upper_bound(misses: float, cases: float, confidence: float) -> float:
    return 1 - _highest_rejected(cases - misses, misses, _PRIOR[::-1], confidence)


def _highest_rejected(
    hits: float, others: float, prior: tuple[float, float], confidence: float
) -> float:
    if not hits:
        return 0.0
    a, b = prior

    def excess(rate: float) -> float:
        """By Ville's inequality, a rate is rejected where this is positive. It compares the
        likelihood of all higher rates, mixed by the prior, with that of this one."""
        mixed = _log_mass_above(rate, a + hits, b + others) - _log_mass_above(rate, a, b)
        own = hits * math.log(rate) + others * math.log1p(-rate)
        return mixed - own + math.log(1 - confidence)

    return zero_of(excess, 0, hits / (hits + others))


def _log_mass_above(rate: float, a: float, b: float) -> float:
    """The logarithm of the integral of q^(a-1) (1-q)^(b-1) from `rate` to 1."""
    from scipy.special import betainc, betaln

    return float(betaln(a, b)) + math.log(max(betainc(b, a, 1 - rate), 1e-300))


def zero_of(falling: Callable[[float], float], low: float, high: float) -> float:
    """Find where a falling function passes 0, or else the end of the range that is nearest to it.

    The function is not called at the ends themselves, where it may have no value.
    """
    from scipy.optimize import brentq

    margin = (high - low) * 1e-12
    if falling(low + margin) <= 0:
        return low
    if falling(high - margin) >= 0:
        return high
    return float(brentq(falling, low + margin, high - margin, xtol=margin))
