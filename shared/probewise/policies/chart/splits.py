"""Finds each attribute's most promising split in two, for many groups of cases at once."""

from typing import NamedTuple

import numpy as np

from probewise.deciding.arrays import Flags, Indices
from probewise.policies.chart.population import Masses, Population

_LEAST_SHARE = 1e-4  # of its group, on each side of a split
_TINY = np.float32(1e-12)


class Splits(NamedTuple):
    """One split for each of A attributes in each of n groups."""

    cost: Masses  # (A, n) without the price; infinite if the attribute cannot split the group
    position: Indices  # (A, n) among the `Splitter`'s candidates


def stop_cost(endings: Masses, masses: Masses) -> Masses:
    """Return the cost of the cheapest of the (E, C) `endings`, for (C, ...) masses."""
    costs: Masses = (endings @ masses.reshape(len(masses), -1)).min(axis=0)
    return costs.reshape(masses.shape[1:])


class Splitter:
    """The candidate splits of n groups. Each sends the first few bins left, and the rest right."""

    def __init__(self, population: Population, endings: Masses, allowed: Flags, masses: Masses):
        """Take the groups' (n, A, B) `allowed` bins, and their (n, C) `masses`."""
        self._endings, self._whole = endings, masses.T
        self._stakes = endings.max(axis=0) - endings.min(axis=0)
        counts = population.histograms(np.ascontiguousarray(allowed.transpose(1, 2, 0)))
        self._bins = bins = counts.shape[2]
        self._ranks = np.tile(np.arange(bins)[:, None], (counts.shape[1], 1, len(masses)))
        for attribute, scale in enumerate(population.scales):
            if scale.thresholds is None and scale.size > 2:
                self._sort_categories(counts, attribute)
        left = np.tri(bins - 2, bins, dtype=np.float32) @ counts
        if any(scale.often_fails for scale in population.scales):  # failures go right, or left
            left = np.concatenate([left, left + counts[:, :, -1:]], axis=2)
        self._sides = left, np.maximum(self._whole[:, None, None] - left, 0)
        self._stops = [stop_cost(endings, side) for side in self._sides]
        # Some values must go each way, or an answer would be for failures alone.
        values = np.tile(left[:, :, : bins - 2].sum(axis=0), (1, left.shape[2] // (bins - 2), 1))
        smaller = np.minimum(values, counts[:, :, :-1].sum(axis=(0, 2))[:, None] - values)
        is_lopsided = smaller < _LEAST_SHARE * masses.sum(axis=1) + 1e-7
        self._barred = np.where(is_lopsided, np.float32(np.inf), np.float32(0))

    def as_last_question(self) -> Splits:
        """Find the splits that cost least if both sides then stop."""
        return self._best(self._stops[0] + self._stops[1])

    def on_the_way(self, patience: Masses, hope: Masses) -> Splits:
        """Find the splits that look best if more questions may follow.

        A side is taken to cost its entropy, on the scale of the group's cost of stopping, times
        the (n,) `hope`. That has the weight `patience`, and its own cost of stopping has the rest.
        No side costs more than stopping.
        """
        scale = stop_cost(self._endings, self._whole) / (self._entropy(self._whole) + _TINY)
        left, right = (
            np.minimum(stop, (1 - patience) * stop + patience * hope * scale * self._entropy(side))
            for side, stop in zip(self._sides, self._stops, strict=True)
        )
        return self._best(left + right)

    def sides(
        self, splits: Splits, groups: Indices, attributes: Indices
    ) -> tuple[Flags, Masses, Masses]:
        """Give, for m of the splits, the (m, B) bins that go left and both sides' (m, C) masses."""
        position = splits.position[attributes, groups]
        failures_go_left, last = np.divmod(position, self._bins - 2)
        goes_left = self._ranks[attributes, :, groups] <= last[:, None]
        goes_left[:, -1] = failures_go_left
        left, right = (side[:, attributes, position, groups].T for side in self._sides)
        return goes_left, left, right

    def _best(self, costs: Masses) -> Splits:
        costs += self._barred
        return Splits(costs.min(axis=1), costs.argmin(axis=1))

    def _sort_categories(self, counts: Masses, attribute: int) -> None:
        """Order the categories by their share of the label that has most at stake in the group.

        With two labels, the best split then lies in that order: L. Breiman, J. Friedman,
        R. Olshen and C. Stone, "Classification and Regression Trees".
        """
        own, label = counts[:, attribute, :-1], (self._whole.T * self._stakes).argmax(axis=1)
        total = own.sum(axis=0)
        shares = own[label, :, np.arange(len(label))].T / (total + _TINY)
        order = np.where(total > 0, shares, np.inf).argsort(axis=0, kind="stable")
        counts[:, attribute, :-1] = np.take_along_axis(own, order[None], axis=1)
        self._ranks[attribute, :-1] = order.argsort(axis=0)

    def _entropy(self, masses: Masses) -> Masses:
        """Return the entropy of (C, ...) masses, with each label weighted by what is at stake."""
        staked = masses * self._stakes.reshape(-1, *[1] * (masses.ndim - 1)) + _TINY
        total = staked.sum(axis=0)
        entropy: Masses = total * np.log(total) - (staked * np.log(staked)).sum(axis=0)
        return np.maximum(entropy, 0)
