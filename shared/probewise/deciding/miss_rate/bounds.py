"""Confidence bounds on a rate, from so many misses in so many cases.

SciPy is imported on first use, since most processes of the service never need it.
"""

import math
from collections.abc import Callable

_PRIOR = (0.5, 5.0)  # any gives valid bounds, and this one sharp ones for rates under 20%
_HALVINGS = 40


def upper_bound(misses: float, cases: float, confidence: float) -> float:
    """The one-sided exact bound of C. Clopper and E. Pearson, for a number of cases fixed ahead."""
    from scipy.special import betaincinv

    if cases - misses < 1e-9:
        return 1.0
    return float(betaincinv(misses + 1, cases - misses, confidence))


def cases_needed(maximum: float, confidence: float) -> int:
    """The fewest cases that can show `maximum`, which they do if none of them is missed."""
    return math.ceil(math.log(1 - confidence) / math.log(1 - maximum))


def anytime_lower_bound(misses: float, cases: float, confidence: float) -> float:
    """The chance that this ever passes the true rate, however often it is read, is 1 - confidence.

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

    def is_rejected(rate: float) -> bool:
        """Ville's inequality, for the likelihood ratio of all higher rates against this one."""
        mixed = _log_mass_above(rate, a + hits, b + others) - _log_mass_above(rate, a, b)
        own = hits * math.log(rate) + others * math.log1p(-rate)
        return mixed - own >= -math.log(1 - confidence)

    return last_true(is_rejected, hits / (hits + others))


def _log_mass_above(rate: float, a: float, b: float) -> float:
    """The logarithm of the integral of q^(a-1) (1-q)^(b-1) from `rate` to 1."""
    from scipy.special import betainc, betaln

    return float(betaln(a, b)) + math.log(max(betainc(b, a, 1 - rate), 1e-300))


def last_true(holds: Callable[[float], bool], high: float) -> float:
    """Find by bisection where, between 0 and `high`, a condition stops holding."""
    low = 0.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low
