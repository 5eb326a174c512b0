"""Cuts attributes into bins. The bins of all attributes are numbered in one row of J columns."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from probewise.deciding.arrays import Floats, Indices
from probewise.policies.auto import constants
from probewise.terms.problem import Problem


def fit_cuts(problem: Problem, values: Floats, labels: Indices, weights: Floats) -> Floats:
    """Find (A, B - 1) ascending cuts, padded with infinity. Each cell counts by its `weights`."""
    each: list[Any] = []
    for attribute, column, own in zip(
        problem.attributes.values(), values.T, weights.T, strict=True
    ):
        present = ~np.isnan(column)
        if attribute.kind == "category":
            each.append(np.arange(len(attribute.categories) - 1) + 0.5)
        else:
            each.append(_number_cuts(column[present], labels[present], own[present]))
    return padded(each)


def padded(each: Sequence[Floats]) -> Floats:
    cuts = np.full((len(each), max(map(len, each))), np.inf)
    for row, own in zip(cuts, each, strict=True):
        row[: len(own)] = own
    return cuts


def cuts_at_shares(ranks: Indices, weights: Floats, shares: Floats) -> Indices:
    """Find, for each share, the rank up to which the values come closest to having it."""
    below = np.bincount(ranks, weights).cumsum()[:-1] / weights.sum()
    closest: Indices = np.abs(below[:, None] - shares).argmin(axis=0)
    return closest


def threshold_tree(ranks: Floats | Indices, labels: Indices, leaves: int, bits: float) -> Any:
    """Grow a tree whose every split explains `bits` of the labels, and return its nodes."""
    from sklearn.tree import DecisionTreeClassifier

    tree = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=leaves,
        min_samples_leaf=constants.LEAST_ROWS_BESIDE_A_CUT,
        min_impurity_decrease=bits / len(labels),
        random_state=0,
    )
    return tree.fit(ranks, labels).tree_


def _number_cuts(values: Floats, labels: Indices, weights: Floats) -> Floats:
    """Even quantiles, and the sharp thresholds that a small tree finds."""
    distinct, ranks = np.unique(values, return_inverse=True)
    between: Floats = distinct[1:] / 2 + distinct[:-1] / 2
    if len(distinct) <= constants.QUANTILES:
        return between
    even = cuts_at_shares(ranks, weights, np.arange(1, constants.QUANTILES) / constants.QUANTILES)
    nodes = threshold_tree(
        ranks[:, None], labels, constants.CUT_TREE_LEAVES, constants.CUT_TREE_EVIDENCE
    )
    chosen: Indices = np.union1d(even, nodes.threshold[nodes.feature >= 0].astype(int))
    return between[chosen]


class Bins:
    def __init__(self, cuts: Floats) -> None:
        self._cuts = cuts
        self.sizes: Indices = np.isfinite(cuts).sum(axis=1) + 1  # (A,)
        self.starts: Indices = self.sizes.cumsum() - self.sizes  # (A,) each one's first column

    @cached_property
    def owner(self) -> Indices:
        """The (J,) attribute of each column."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def span(self, attribute: int) -> slice:
        return slice(self.starts[attribute], self.starts[attribute] + self.sizes[attribute])

    def columns(self, attributes: Indices, values: Floats) -> Indices:
        """Find the column of each of these known values."""
        found: Indices = self.starts[attributes] + (values[:, None] > self._cuts[attributes]).sum(1)
        return found

    def columns_of(self, values: Floats) -> Indices:
        """Find the (n, A) columns of whole rows. An unknown value's column means nothing."""
        found = [
            cuts.searchsorted(column) for cuts, column in zip(self._cuts, values.T, strict=True)
        ]
        columns: Indices = self.starts + np.minimum(np.column_stack(found), self.sizes - 1)
        return columns

    def allowed_by(self, attribute: int, bound: float, side: int) -> slice:
        """Find the columns that a bound allows. Its `side` is negative for one such as `<5`."""
        span = self.span(attribute)
        column = span.start + int((bound > self._cuts[attribute]).sum())
        return slice(span.start, column + 1) if side < 0 else slice(column, span.stop)

    def totals(self, amounts: Floats) -> Floats:
        """Sum (..., J) amounts over each attribute's bins, giving (..., A)."""
        return np.add.reduceat(amounts, self.starts, axis=-1)

    def shares(self, amounts: Floats) -> Floats:
        """Scale `amounts` to add up to 1 within each attribute."""
        shares: Floats = amounts / np.repeat(self.totals(amounts), self.sizes, axis=-1)
        return shares

    def running(self, shares: Floats) -> Floats:
        """Return the running sums of `shares` within each attribute."""
        running: Floats = (shares.cumsum(axis=-1) - self.owner).clip(0, 1)
        return running

    def coarse(self, shares: Floats, most: int) -> Indices:
        """Group the (J,) columns so that groups have about even `shares`.

        Groups are numbered from 0 in each attribute, which has at most `most` of them.
        """
        by_share = np.minimum((self.running(shares) - shares / 2) * most, most - 1).astype(np.intp)
        groups = np.arange(len(shares)) - self.starts[self.owner]
        for attribute in np.flatnonzero(self.sizes > most).tolist():
            span = self.span(attribute)
            groups[span] = np.unique(by_share[span], return_inverse=True)[1]
        return groups
