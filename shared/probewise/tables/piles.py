"""Finds a code, such as -999, that a system has written many times in place of a measurement."""

import re

import numpy as np

from probewise.deciding.arrays import Floats, Indices

_LEAST_REPEATS = 3
_MOST_CODES = 3  # at each end of a column
_LEAST_OTHERS = 10  # different values; fewer may be settings, among which only a usual code shows
_FAR = 4  # times the span of all the other values
_USUAL_CODE = re.compile(r"-9+(\.9+)?|9{2,}(\.9+)?|-?([78])\3{2,}")


def piles_in(column: Floats) -> list[float]:
    """List the values that occur again and again, far below or far above all the others.

    A column may have several, such as 7777 for "refused" and 9999 for "unknown".
    """
    distinct, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    if len(distinct) >= _LEAST_OTHERS + 2 * _MOST_CODES:  # an odd typing error must not hide one
        is_kept = counts > 1
        is_kept[_MOST_CODES:-_MOST_CODES] = True
        distinct, counts = distinct[is_kept], counts[is_kept]
    above = _piles_at_the_top(distinct, counts, 1)
    rest = slice(len(distinct) - len(above))
    below = _piles_at_the_top(-distinct[rest][::-1], counts[rest][::-1], -1)
    if below and not above:  # they may have made the span seem wide
        above = _piles_at_the_top(distinct[len(below) :], counts[len(below) :], 1)
    return sorted(below + above)


def _piles_at_the_top(rising: Floats, counts: Indices, sign: int) -> list[float]:
    """List the highest few values, times `sign`, if a wide gap parts them from all the others."""
    for first in range(max(len(rising) - _MOST_CODES, 2), len(rising)):
        if counts[first:].max() < _LEAST_REPEATS:
            break  # the odd far value is a slip, or the end of a long tail
        gap, span = rising[first] - rising[first - 1], rising[first - 1] - rising[0]
        codes = [code + 0.0 for code in (sign * rising[first:]).tolist()]
        if all(_USUAL_CODE.fullmatch(f"{code:.12g}") for code in codes):
            are_the_only_negatives = sign < 0 and rising[first - 1] <= 0 and first >= _LEAST_OTHERS
            is_long = first >= _LEAST_OTHERS and min(map(abs, codes)) > 100  # 99 is often real
            if are_the_only_negatives or gap > span * (1 if is_long else _FAR):
                return codes
        elif first >= _LEAST_OTHERS and counts[first:].min() > 1 and gap > span * _FAR:
            return codes
    return []
