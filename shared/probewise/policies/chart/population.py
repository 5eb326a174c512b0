"""The cases that a chart is grown for: the table's rows, and all that `auto`'s mixture expects.

A few hundred rows leave only a handful at the end of a path, so a chart that is grown on them
learns their accidents. The mixture fills the gaps. Within each of its components the attributes are
independent, so the share of its cases on any path is a sum of products, and no case has to be
drawn. A row is a component too, with its chance in and around its own bin of each attribute.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from probewise.deciding.arrays import Arrays, Flags, Floats, Indices
from probewise.deciding.training_set import Training
from probewise.policies.auto.mixture.bins import Bins
from probewise.policies.chart.soft_labels import LABELS_OF_A_ROW, soft_labels
from probewise.policies.chart.thresholds import round_thresholds

Masses = NDArray[np.float32]
"""Shares of all cases. Single precision halves the search's time."""

_THRESHOLDS = (11, 31)  # of one attribute; within this range, as many as the next allows
_ROWS_PER_THRESHOLD = 100
_MIXTURE_ROWS = 1000  # the mixture weighs as much as this many rows,
_LEAST_SHARE_OF_ROWS = 0.3  # but the rows keep this share
_BLUR, _BLUR_ROWS = 0.3, 200  # in normal scores; it narrows in a table of more rows than this
_FAILURE_PULL = 10  # made-up rows that pull a label's share of failures toward that of all
_MOST_CELLS = 30_000_000  # of the rows' chances; a larger table is sampled


class Scale(NamedTuple):
    """The bins of one attribute: its categories, or the ranges between its thresholds."""

    column: int
    thresholds: list[float] | None  # None for a category
    size: int  # the number of bins for values
    often_fails: bool  # if so, one more bin holds the failures
    lost: float  # otherwise, the share of cases that are referred because it fails

    def bins(self, values: Floats) -> Indices:
        """Find the bins of known values."""
        if self.thresholds is None:
            return values.astype(np.intp)
        return np.searchsorted(self.thresholds, values, side="right")


@dataclass(frozen=True)
class Population:
    """K components over A attributes of at most B bins. The last bin is for failures."""

    scales: list[Scale]
    chances: Masses  # (A, B, K)
    weights: Masses  # (K,) adding up to 1
    label_edges: list[int]  # the components are in order of their label

    @classmethod
    def of(
        cls, training: Training, mixture: Arrays | None, columns: Indices, often_fails: Flags
    ) -> Self:
        """Describe the cases by the attributes in `columns`. `training` has no cell not ordered."""
        scales = [_scale(training, column, often_fails[column]) for column in columns.tolist()]
        size = max((scale.size for scale in scales), default=1) + 1
        copies = min(len(training.counts), LABELS_OF_A_ROW)  # a row has one for each likely label
        rows = training.sample(_MOST_CELLS // (size * copies * max(len(scales), 1)))
        count = len(training.labels)
        share = 1 if mixture is None else max(count / (count + _MIXTURE_ROWS), _LEAST_SHARE_OF_ROWS)
        soft = (
            np.eye(len(rows.counts))[rows.labels] if mixture is None else soft_labels(rows, columns)
        )
        soft *= share * training.prior / soft.sum(axis=0)
        which, labels = soft.nonzero()
        parts = [(_of_rows(rows, scales, size)[..., which], soft[which, labels], labels)]
        if mixture is not None:
            chances = _of_components(training, mixture, scales, size)
            parts.append((chances, mixture["weights"] * (1 - share), mixture["component_labels"]))
        chances, weights, labels = (
            np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)
        )
        order = labels.argsort(kind="stable")
        edges = labels[order].searchsorted(np.arange(len(training.prior) + 1)).tolist()
        weights = (weights[order] / weights.sum()).astype(np.float32)
        return cls(scales, np.ascontiguousarray(chances[..., order]), weights, edges)

    @cached_property
    def everyone(self) -> Flags:
        """The (A, B) bins that an attribute can fall in."""
        return np.asarray(self.chances.any(axis=2))

    @property
    def label_shares(self) -> Masses:
        return np.add.reduceat(self.weights, self.label_edges[:-1])

    def histograms(self, allowed: Flags) -> Masses:
        """Find the (C, A, B, n) share of cases by label and bin, in n groups of cases.

        A group is given by the (A, B, n) bins that its cases are `allowed` to fall in.
        """
        # Many of the groups are the same, since many trees start at each point.
        _, firsts, copies = np.unique(
            np.packbits(allowed[self.everyone], axis=0),
            return_index=True,
            return_inverse=True,
            axis=1,
        )
        return self._histograms(allowed[..., firsts])[..., copies]

    def _histograms(self, allowed: Flags) -> Masses:
        everyone = self.everyone
        weights, narrowed = np.tile(self.weights, (allowed.shape[2], 1)), []
        is_narrowed = np.asarray((everyone[..., None] & ~allowed).any(axis=1))
        for attribute, chances in enumerate(self._by_attribute):
            if (groups := is_narrowed[attribute].nonzero()[0]).size:
                bins = allowed[attribute, everyone[attribute]][:, groups]
                kept = bins.T.astype(np.float32) @ chances
                weights[groups] *= kept
                narrowed.append((attribute, groups, kept))
        weights[weights < 1e-25] = 0  # products with subnormal numbers are very slow
        found = np.zeros((len(self.label_edges) - 1, *allowed.shape), np.float32)
        found[:, everyone] = self._by_label(self._of_used_bins, weights)
        for attribute, groups, kept in narrowed:  # an attribute's own factor must not count twice
            others = weights[groups] / (kept + np.float32(1e-30))
            bins = np.flatnonzero(everyone[attribute])[:, None]
            found[:, attribute, bins, groups] = self._by_label(
                self._by_attribute[attribute], others
            )
        found *= allowed
        return found

    @cached_property
    def _of_used_bins(self) -> Masses:
        """The (J, K) chances, without the bins that only pad a short scale."""
        return self.chances[self.everyone]

    @cached_property
    def _by_attribute(self) -> list[Masses]:
        return np.split(self._of_used_bins, self.everyone.sum(axis=1).cumsum()[:-1])

    def _by_label(self, chances: Masses, weights: Masses) -> Masses:
        """Sum (J, K) chances with (n, K) weights over each label's components, into (C, J, n)."""
        edges = self.label_edges
        sums = np.empty((len(edges) - 1, len(chances), len(weights)), np.float32)
        for label, own in enumerate(map(slice, edges, edges[1:])):
            np.matmul(chances[:, own], weights[:, own].T, out=sums[label])
        return sums


def _scale(training: Training, column: int, often_fails: bool) -> Scale:
    attribute = list(training.problem.attributes.values())[column]
    is_there = ~np.isnan(training.values[:, column])
    lost = 0 if often_fails else float(np.mean(~is_there))
    if attribute.categories:
        return Scale(column, None, len(attribute.categories), often_fails, lost)
    count = int(np.clip(is_there.sum() // _ROWS_PER_THRESHOLD, *_THRESHOLDS))
    cuts = round_thresholds(training.values[is_there, column], training.labels[is_there], count)
    return Scale(column, cuts, len(cuts) + 1, often_fails, lost)


def _of_rows(training: Training, scales: list[Scale], size: int) -> Masses:
    """Give each row's (A, B, n) chances. A failure that is rare is spread like the other values."""
    chances = np.zeros((len(scales), size, len(training.labels)), np.float32)
    for own, scale in zip(chances, scales, strict=True):
        values = training.values[:, scale.column]
        is_there = ~np.isnan(values)
        bins = scale.bins(values[is_there])
        counts = np.bincount(bins, minlength=scale.size)
        spread = np.eye(scale.size)
        if scale.thresholds and scale.size > 2:
            spread = _blurred(counts, _BLUR * min(_BLUR_ROWS / len(values), 1))
        own[: scale.size, is_there] = spread[:, bins]
        if scale.often_fails:
            own[-1, ~is_there] = 1
        else:
            own[: scale.size, ~is_there] = counts[:, None] / max(counts.sum(), 1)
    return chances


def _blurred(counts: Indices, width: float) -> Floats:
    """Build the (to, from) matrix that spreads each bin over its neighbours, in normal scores."""
    shares = (counts + 1e-3) / (counts + 1e-3).sum()
    edges = np.concatenate([[-np.inf], ndtri(shares.cumsum()[:-1]), [np.inf]])
    centres = ndtri(shares.cumsum() - shares / 2)
    spread = np.diff(ndtr((edges[:, None] - centres) / width), axis=0)
    spread[spread < 1e-4] = 0
    shares_of_each: Floats = spread / spread.sum(axis=0)
    return shares_of_each


def _of_components(training: Training, mixture: Arrays, scales: list[Scale], size: int) -> Masses:
    """Give the mixture's (A, B, K) chances. Each of its own bins is divided as the rows are."""
    bins, labels = Bins(mixture["cuts"]), mixture["component_labels"]
    chances = np.zeros((len(scales), size, len(labels)), np.float32)
    for own, scale in zip(chances, scales, strict=True):
        column, span = training.values[:, scale.column], bins.span(scale.column)
        is_there = ~np.isnan(column)
        values = column[is_there]
        theirs = bins.columns(np.array([scale.column]), values) - span.start
        counts = np.zeros((size, span.stop - span.start))
        np.add.at(counts, (scale.bins(values), theirs), 1)
        own[:] = counts / np.maximum(counts.sum(axis=0), 1) @ (mixture["chances"][:, span].T + 1e-9)
        own /= own.sum(axis=0)
        if scale.often_fails:  # a failure may itself tell of the label
            failures = np.bincount(training.labels, ~is_there) + _FAILURE_PULL * np.mean(~is_there)
            failing = (failures / (training.counts + _FAILURE_PULL))[labels]
            own *= 1 - failing
            own[-1] = failing
    return chances
