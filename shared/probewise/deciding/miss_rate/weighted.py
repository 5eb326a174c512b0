"""Confidence bounds on a rate, from cases of unequal weight.

Misses tend to lie among the cases that were seldom tested, which have the largest weights. A
sample size that goes by the weights alone, such as Kish's, then claims too much.
"""

from probewise.deciding.arrays import Flags, Floats
from probewise.deciding.miss_rate.bounds import upper_bound, zero_of


def weighted_upper_bound(weights: Floats, hits: Flags, confidence: float) -> float:
    """Bound the share of the (n,) `weights` that falls on `hits`, from above.

    The hits' total weight is taken as a gamma variable with the variance of their own weights. One
    more hit of the largest weight is added, since a heavy one may not have come up. This follows
    M. Fay and E. Feuer, "Confidence Intervals for Directly Standardized Rates". The other cases'
    total is a second gamma variable, so equal weights give the bound of Clopper and Pearson.
    """
    from scipy.special import betaincinv

    of_hits, of_others, largest = weights[hits], weights[~hits], weights.max(initial=0)
    if not of_others.any():
        return 1.0
    hit_total, other_total = of_hits.sum() + largest, of_others.sum()
    hit_scale = (of_hits @ of_hits + largest**2) / hit_total
    other_scale = of_others @ of_others / other_total
    share = betaincinv(hit_total / hit_scale, other_total / other_scale, confidence)
    return reweighted(float(share), hit_scale, other_scale)


def reweighted(share: float, hit_scale: float, other_scale: float) -> float:
    """Turn the hits' share of the cases into their share of the weight, given what each weighs."""
    return float(share * hit_scale / (share * hit_scale + (1 - share) * other_scale))


def weighted_lower_bound(weights: Floats, hits: Flags, confidence: float) -> float:
    return 1 - weighted_upper_bound(weights, ~hits, confidence)


def equivalent_cases(weights: Floats, hits: Flags, bound: float, confidence: float) -> float:
    """Find how many cases of equal weight would give the upper `bound`, at the same rate of hits.

    The answer is at most Kish's size, which is the number of cases if the weights are equal.
    """
    rate = float(weights @ hits / weights.sum())
    most = float(weights.sum() ** 2 / (weights @ weights))

    def extra_width(cases: float) -> float:
        return upper_bound(rate * cases, cases, confidence) - bound + 1e-12

    return zero_of(extra_width, 0, most)
