"""Finds a model's domain in its training table. docs/reference/referrals.md gives the method."""

from dataclasses import replace

import numpy as np

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.domain import Domain, no_categories_missing, often_fails, outside
from probewise.deciding.training_set import Training
from probewise.policies.limits.record import always_read
from probewise.training.implausible import strays

_BY_CHANCE = 0.002  # the share of ordinary cases that the tails of all attributes may cost
_TAIL_VALUES = 30  # at most, and at most a tenth of the values
_LEAST_MARGIN = 0.1  # of the end's magnitude
_SHARP_END = 0.01  # of the width, within which the tail values then lie
_FURTHER_DILUTIONS = 4
_NEARLY_ZERO = 1 / 12  # of the median; an attribute that may come this low may be 0


def fit_domain(training: Training) -> Domain:
    problem, count = training.problem, training.values.shape[1]
    seen, usual = np.zeros((2, count)), np.tile([[-np.inf], [np.inf]], count)
    categories = no_categories_missing(problem)
    for column, attribute in enumerate(problem.attributes.values()):
        is_there = ~np.isnan(training.values[:, column])
        values = training.values[is_there, column].clip(-1e100, 1e100)
        if not values.size:  # the model has learned nothing from it, so no label rests on it
            continue
        if codes := len(attribute.categories):
            categories[column, :codes] = np.isin(np.arange(codes), values)
        else:
            values = _without_strays(values, training.labels[is_there])
            usual[:, column] = _usual_range(np.sort(values), tails=2 * count)
        if attribute.titre:
            usual[:, column] = 0, values.max() * 2**_FURTHER_DILUTIONS
        seen[:, column] = values.min(), values.max()
    return Domain(seen, usual, categories, _often_fails(training))


def with_strays_clipped(training: Training, domain: Domain) -> Training:
    """Pull each stray in to the nearest other value, so that a typing error cannot skew a model.

    A reading that has spec limits stays as it is, since a wild one is a failure to learn from.
    """
    is_stray = outside(domain.seen, training.values, np.zeros((1, 1), np.int8))
    is_stray &= [attribute.limits is None for attribute in training.problem.attributes.values()]
    if not is_stray.any():
        return training
    values = np.where(is_stray, training.values.clip(*domain.seen), training.values)
    return replace(training, values=values)


def _without_strays(values: Floats, labels: Indices) -> Floats:
    """Drop typing errors, which would widen the range so far that it lets the next one through.

    A value must be a stray within its own label too, or a rare label's typical values would go.
    """
    is_stray = strays(values)
    for label in np.unique(labels[is_stray]):
        is_stray[labels == label] &= strays(values[labels == label])
    return values[~is_stray]


def _usual_range(ranked: Floats, tails: int) -> tuple[float, float]:
    """Find the ends beyond which a value is far outside these sorted ones."""
    least, most = ranked[0], ranked[-1]
    low, high = least - _margin(-ranked[::-1], tails), most + _margin(ranked, tails)
    if least < 0 or most == 0:
        return low, high
    # Amounts, such as concentrations, vary by factors. A wrong unit is a factor too.
    logs = np.log(ranked[ranked > 0])
    high = max(high, most * np.exp(min(_unseen_tail(logs, tails), 100)))
    by_factor = least / 2 * np.exp(-_unseen_tail(-logs[::-1], tails))
    return max(low, by_factor if by_factor > _NEARLY_ZERO * np.median(ranked) else 0), high


def _margin(ranked: Floats, tails: int) -> float:
    """Find how far above the highest of the sorted values a usual one may lie."""
    width = ranked[-1] - ranked[0]
    is_large = len(ranked) >= 10 * _TAIL_VALUES
    # Values that crowd against their end were cut off there, as ages often are.
    if is_large and ranked[-1] - ranked[-_TAIL_VALUES] <= _SHARP_END * width:
        return float(_LEAST_MARGIN * max(width, abs(ranked[-1])))
    return float(max(width, _LEAST_MARGIN * abs(ranked[-1])) + _unseen_tail(ranked, tails))


def _unseen_tail(ranked: Floats, tails: int) -> float:
    """Estimate how far ordinary values may reach above the highest of the sorted ones.

    A new value passes the highest of n with a chance of 1/n. If the tail falls exponentially, with
    the mean excess of the top values as its scale s, it passes it by t with exp(-t/s)/n.
    """
    size = len(ranked)
    if size < 2:
        return 0
    top = min(max(size // 10, 1), _TAIL_VALUES)
    scale = np.mean(ranked[-top:] - ranked[-top - 1])
    return float(scale * max(np.log(tails / (size * _BY_CHANCE)), 0))


def _often_fails(training: Training) -> Flags:
    if training.problem.has_spec_limits:
        return ~always_read(training)
    return often_fails(training.values, training.not_ordered)
