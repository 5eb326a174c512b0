"""Means and rates with 95% intervals, from cases that may stand for others or be unknown."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import betaincinv, stdtrit

from probewise.learn.batch import Flags, Floats, Indices
from probewise.learn.past_table import PastTable

Interval = dict[str, float]
"""`mean`, `low` and `high`."""


@dataclass(frozen=True)
class Amounts:
    """(n,) an amount for each case, and the least and the most that it can be.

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

    @classmethod
    def whole(cls, table: PastTable, groups: Indices | None = None) -> Self:
        size = len(table.labels)
        return cls(table, np.ones(size), np.zeros(size, bool), groups)

    @cached_property
    def weights(self) -> Floats:
        """(n,) `counts` at the stated prevalences, averaging 1."""
        return self.counts * self.table.weights

    def mean(self, values: Floats | Flags | Indices) -> float:
        return round(float(np.average(values, weights=self.weights)), 6)

    def interval(self, amounts: Amounts, *, less: Floats | None = None) -> Interval:
        """The mean, of the difference if `less` holds another figure's `contributions`.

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

    def contributions(self, values: Floats) -> Floats:
        """(n,) terms whose plain mean is the estimate, and whose spread gives its variance."""
        stood_for = self._mean_of_stand_ins(values)[self.table.labels]
        return np.where(self.counts > 0, values + self._extra * (values - stood_for), stood_for)

    def rate(self, among: Flags, hits: Flags) -> Interval | None:
        """The share of `hits`, with the exact interval of C. Clopper and E. Pearson."""
        weights = self.weights * among
        if not weights.any():
            return None
        weights = weights / weights.sum()
        share, size = float(weights @ hits), self.effective_cases(among, hits)
        fewest, most = (
            size * float(weights @ h) for h in (hits & ~self.unknown, hits | self.unknown)
        )
        low = betaincinv(fewest, size - fewest + 1, 0.025) if fewest > 1e-9 else 0
        high = betaincinv(most + 1, size - most, 0.975) if size - most > 1e-9 else 1
        return _rounded(share, low, high)

    def effective_cases(self, among: Flags, values: Floats | Flags) -> float:
        """How many independent cases of equal weight would tell as much about the mean of `values`.

        See E. Korn and B. Graubard, "Confidence Intervals for Proportions with Small Expected
        Number of Positive Counts Estimated from Survey Data".
        """
        weights = self.weights * among / (self.weights @ among)
        size, deviations = 1 / float(weights @ weights), values - float(weights @ values)
        if self.groups is not None and (spread := self._variance(weights * deviations)) > 1e-15:
            size = min(size, float(weights @ deviations**2) / spread * (1.96 / self._quantile) ** 2)
        return size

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
        """Of a sum. By groups if that is larger, since few groups can look alike by chance."""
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
    ends = {"mean": mean, "low": low, "high": high}
    return {name: round(float(amount), 6) + 0.0 for name, amount in ends.items()}


def counts_by_label(raw: Floats, labels: Indices) -> Floats:
    """`raw` counts, with what exceeds 1 scaled so that each label's add up to its cases."""
    extra = np.maximum(raw - 1, 0)
    uncounted, offered = (np.bincount(labels, each) for each in (raw == 0, extra))
    counts: Floats = (raw > 0) + extra * (uncounted / (offered + 1e-300))[labels].clip(max=1e200)
    return counts
