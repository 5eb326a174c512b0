"""Means and rates with 95% intervals, from cases that may stand for others or be unknown."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypedDict

import numpy as np
from scipy.special import stdtrit

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.miss_rate.bounds import upper_bound
from probewise.deciding.miss_rate.weighted import equivalent_cases, weighted_upper_bound
from probewise.training.past_table import PastTable


class Interval(TypedDict):
    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Amounts:
    """An (n,) amount for each case, and the least and the most that it can be.

    For a case whose amount is known, `least` and `most` say what a similar case might come to.
    """

    value: Floats
    least: Floats
    most: Floats

    @classmethod
    def exact(cls, value: Floats) -> Self:
        return cls(value, value, value)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.value + other.value, self.least + other.least, self.most + other.most
        )


@dataclass(frozen=True)
class Sample:
    """The n cases of a table, as evidence about all cases.

    A case counts 0 if others of its label stand in for it, 1 for itself alone, and more if it
    stands in for others. So each label's `counts` add up to its number of cases.
    """

    table: PastTable
    counts: Floats  # (n,)
    unknown: Flags  # (n,) counts, but nothing tells its amount
    groups: Indices | None  # (n,) cases of one group are not independent
    probabilities: Floats | None = None  # (n, C) they show how alike a group's cases are

    @classmethod
    def whole(cls, table: PastTable, groups: Indices | None = None) -> Self:
        size = len(table.labels)
        return cls(table, np.ones(size), np.zeros(size, bool), groups)

    @cached_property
    def weights(self) -> Floats:
        """The (n,) `counts` at the stated prevalences, averaging 1."""
        return self.counts * self.table.weights

    def mean(self, values: Floats | Flags | Indices) -> float:
        return round(float(np.average(values, weights=self.weights)), 6)

    def interval(self, amounts: Amounts, *, less: Floats | None = None) -> Interval:
        """Estimate the mean, or that of the difference if `less` holds another's `contributions`.

        It is a normal interval, with two changes. Unknown cases take their least amount at its
        lower end, and their most at its upper end. And a rare, dear error among the cases that
        stand in for others may not have been seen, so each end allows for one more such case, as
        in M. Fay and E. Feuer, "Confidence Intervals for Directly Standardized Rates".
        """
        other = 0 if less is None else less
        ends = []
        for extreme, side in ((amounts.least, -1), (amounts.most, 1)):
            values = np.where(self.unknown, extreme, amounts.value)
            mean, variance = self._mean_and_variance(self.contributions(values) - other)
            shift = self._shift_by_one_more(values, extreme)
            reach = self._quantile * np.sqrt(variance + shift**2)
            ends.append(mean + side * reach + (shift if side > 0 else 0))
        mean, _ = self._mean_and_variance(self.contributions(amounts.value) - other)
        low = ends[0] if less is not None else max(ends[0], 0)
        return _rounded(mean, low, ends[1])

    def interval_among(self, among: Flags, values: Floats) -> Interval:
        """Estimate the mean of amounts that are never negative, among some of the cases."""
        weights = self.weights * among / (self.weights @ among)
        mean = float(weights @ values)
        reach = self._quantile * np.sqrt(self._variance(weights * (values - mean)))
        return _rounded(mean, max(mean - reach, 0), mean + reach)

    def contributions(self, values: Floats) -> Floats:
        """Return (n,) terms whose mean is the estimate, and whose spread gives its variance."""
        stood_for = self._mean_of_stand_ins(values)[self.table.labels]
        return np.where(self.counts > 0, values + self._extra * (values - stood_for), stood_for)

    def rate(self, among: Flags, hits: Flags) -> Interval | None:
        """Estimate the share of `hits`. For plain cases the interval is Clopper and Pearson's."""
        weights = self.weights * among
        if not weights.any():
            return None
        low = 1 - self.highest_rate(among, ~hits | self.unknown, 0.975)
        high = self.highest_rate(among, hits | self.unknown, 0.975)
        return _rounded(np.average(hits, weights=weights), low, high)

    def highest_rate(self, among: Flags, hits: Flags, confidence: float) -> float:
        """Bound the share of `hits` from above."""
        cases = self.effective_cases(among, hits, confidence)
        rate = float(np.average(hits, weights=self.weights * among))
        return upper_bound(rate * cases, cases, confidence)

    def effective_cases(
        self, among: Flags, hits: Flags, confidence: float, sign: Flags | None = None
    ) -> float:
        """Find how many independent cases of equal weight would bound the share of `hits` as well.

        Groups divide that number by their design effect, as in E. Korn and B. Graubard,
        "Confidence Intervals for Proportions with Small Expected Number of Positive Counts
        Estimated from Survey Data". Errors may be too rare to show how alike a group's cases are,
        so the effect is also taken from another `sign` or else from the probabilities, and the
        larger one counts.
        """
        weights, labels = self.weights * among, self.table.labels
        signs = [hits.astype(float)]
        if sign is not None:
            signs.append(sign.astype(float))
        elif self.probabilities is not None:
            signs.append(self.probabilities[np.arange(len(labels)), labels])
        effect = max(self._design_effect(weights, values) for values in signs)
        bound = min(
            weighted_upper_bound(weights, hits, confidence),
            self._bound_without_stand_ins(among, hits, confidence),
        )
        return equivalent_cases(weights, hits, bound, confidence) / effect

    def _bound_without_stand_ins(self, among: Flags, hits: Flags, confidence: float) -> float:
        """Bound the share of `hits` as if every case that others stand in for were one.

        This is the sharper bound where such cases are few, and one or two stand in for them all.
        """
        labels = self.table.labels
        stood_for = (self.counts == 0) & np.isin(labels, labels[among])
        weights = self.table.weights * (among | stood_for)
        return weighted_upper_bound(weights, hits | stood_for, confidence)

    def _design_effect(self, weights: Floats, values: Floats) -> float:
        """Find by what factor the groups raise the variance of a weighted mean of `values`."""
        deviations = weights * (values - np.average(values, weights=weights)) / weights.sum()
        if self.groups is None or (if_independent := float(deviations @ deviations)) < 1e-20:
            return 1.0
        # The variance of a few groups is itself uncertain, which Student's quantile allows for.
        return self._variance(deviations) / if_independent * (self._quantile / 1.96) ** 2

    @cached_property
    def _extra(self) -> Floats:
        """(n,) how many other cases each stands in for."""
        return np.maximum(self.counts - 1, 0)

    def _by_label(self, amounts: Floats) -> Floats:
        return np.bincount(self.table.labels, amounts).astype(float)

    def _mean_of_stand_ins(self, values: Floats) -> Floats:
        return self._by_label(self._extra * values) / (self._by_label(self._extra) + 1e-300)

    def _shift_by_one_more(self, values: Floats, extreme: Floats) -> float:
        """How far the mean would move, at most, if one more stand-in had its `extreme` amount."""
        stood_for = self._by_label(self._extra)
        typical = self._by_label(self._extra**2) / (stood_for + 1e-300)
        moved = stood_for * typical / (stood_for + typical + 1e-300)
        gaps = np.abs(self._mean_of_stand_ins(extreme - values))
        shifts = (moved * gaps)[self.table.labels] * self.table.weights
        return float(shifts.max()) / len(values)

    def _mean_and_variance(self, terms: Floats) -> tuple[float, float]:
        weights = self.table.weights / self.table.weights.sum()
        mean = float(weights @ terms)
        return mean, self._variance(weights * (terms - mean))

    def _variance(self, deviations: Floats) -> float:
        """Estimate the variance of a sum.

        It goes by groups if that is larger, since few groups can look alike by chance.
        """
        by_unit = [deviations]
        if self._group_count > 1:
            by_unit.append(np.bincount(self._group_codes, deviations).astype(float))
        return max(float(d @ d) * len(d) / max(len(d) - 1, 1) for d in by_unit)

    @cached_property
    def _group_codes(self) -> Indices:
        groups = np.zeros(1, np.intp) if self.groups is None else self.groups
        return np.unique(groups, return_inverse=True)[1]

    @property
    def _group_count(self) -> int:
        return int(self._group_codes.max()) + 1

    @cached_property
    def _quantile(self) -> float:
        return float(stdtrit(self._group_count - 1, 0.975)) if self._group_count > 1 else 1.96


def _rounded(mean: float, low: float, high: float) -> Interval:
    mean, low, high = (round(float(amount), 6) + 0.0 for amount in (mean, low, high))
    return Interval(mean=mean, low=low, high=high)


def counts_by_label(raw: Floats, labels: Indices) -> Floats:
    """Scale what exceeds 1 in the `raw` counts, so that each label's add up to its cases."""
    extra = np.maximum(raw - 1, 0)
    uncounted, offered = (np.bincount(labels, each) for each in (raw == 0, extra))
    counts: Floats = (raw > 0) + extra * (uncounted / (offered + 1e-300))[labels].clip(max=1e200)
    return counts
