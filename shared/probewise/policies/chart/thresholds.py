"""The round numbers at which a chart may divide an attribute's values."""

import math

import numpy as np

from probewise.deciding.arrays import Floats, Indices

_LEEWAY = 0.35  # of the distance between two quantiles: how far each may move to a round number
_SHARP = 8.0  # nats of the labels that one cut must explain, to be sought out exactly
_AS_GOOD = 1.5  # nats; the rows cannot tell apart cuts that differ by less
_SHARP_LEVELS = 2


def round_thresholds(values: Floats, labels: Indices, count: int) -> list[float]:
    """Choose ascending thresholds for an attribute's known values. Each has values on both sides.

    They lie near `count` even quantiles, in which every label weighs the same, and wherever the
    labels change sharply. A value equal to a threshold belongs above it.
    """
    distinct, ranks = np.unique(values, return_inverse=True)
    if len(distinct) <= count + 1:
        windows = [(at, at) for at in range(len(distinct) - 1)]
    else:
        sizes = np.bincount(labels)
        counts = np.bincount(ranks * len(sizes) + labels, minlength=len(distinct) * len(sizes))
        counts = counts.reshape(len(distinct), -1)
        below = (counts / np.maximum(sizes, 1)).sum(axis=1).cumsum()
        shares = (np.arange(1, count + 1)[:, None] + [-_LEEWAY, _LEEWAY]) / (count + 1)
        around = below.searchsorted(shares * below[-1]).clip(max=len(distinct) - 2).tolist()
        windows = [*map(tuple, around), *_sharp_cuts(counts, 0, _SHARP_LEVELS)]
    numbers = distinct.tolist()
    return sorted({roundest(numbers[first], numbers[last + 1]) for first, last in windows})


def roundest(low: float, high: float) -> float:
    """Find the roundest number above `low` and up to `high`, and of equals the most central."""
    if low < 0 <= high:
        return 0.0
    highest = math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(highest, max(highest - 15, -300), -1):
        for multiple in (5, 1):
            step = multiple * 10.0**power
            nearest = round((low / 2 + high / 2) / step)
            for times in (nearest, nearest + 1):
                if low < (number := float(f"{times * multiple}e{power}")) <= high:
                    return number
    return high


def _sharp_cuts(counts: Indices, offset: int, levels: int) -> list[tuple[int, int]]:
    """Find where the labels change, as the first and last of the ranks that a cut may follow.

    `counts` is (distinct values, labels). The search goes on within each side of a cut.
    """
    if not levels or len(counts) < 2:
        return []
    below = counts.cumsum(axis=0)
    doubt = _entropy(below) + _entropy(below[-1] - below)  # the last is that without a cut
    best = int(doubt[:-1].argmin())
    if doubt[-1] - doubt[best] < _SHARP:
        return []
    worse = np.flatnonzero(doubt > doubt[best] + _AS_GOOD)
    first, last = worse[worse < best].max(initial=-1) + 1, worse[worse > best].min() - 1
    return [
        (offset + int(first), offset + int(last)),
        *_sharp_cuts(counts[: best + 1], offset, levels - 1),
        *_sharp_cuts(counts[best + 1 :], offset + best + 1, levels - 1),
    ]


def _entropy(counts: Indices) -> Floats:
    """Return the entropy of each row of counts, times its total."""
    total = counts.sum(axis=1)
    terms: Floats = total * np.log(total + 1e-12) - (counts * np.log(counts + 1e-12)).sum(axis=1)
    return terms
